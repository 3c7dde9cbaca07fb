//! The console's flat layout, in which each further element of an array takes a row of its own.

use csv::StringRecord;
use serde_json::{Map, Value};

use super::columns::{is_array, is_time};

/// Where a header has arrays.
pub(super) struct Spread {
    /// The names, with an array's in place of its fields'.
    pub names: Vec<String>,
    /// For each of `names`.
    sources: Vec<Source>,
    times: Vec<usize>,
}

enum Source {
    Cell(usize),
    /// An array of scalars, unless the cell has all of it.
    Elements(usize),
    /// An array of structs, with the name and the column of each field.
    Fields(Vec<(String, usize)>),
}

impl Spread {
    pub(super) fn new(header: &[String]) -> Self {
        let (mut names, mut sources) = (Vec::new(), Vec::new());
        for (column, name) in header.iter().enumerate() {
            let (array, field) = name.split_once('.').unwrap_or((name, ""));
            if !is_array(array) {
                names.push(name.clone());
                sources.push(Source::Cell(column));
            } else if field.is_empty() {
                names.push(name.clone());
                sources.push(Source::Elements(column));
            } else if let Some(Source::Fields(fields)) =
                names.iter().position(|own| own == array).map(|place| &mut sources[place])
            {
                fields.push((field.to_owned(), column));
            } else {
                names.push(array.to_owned());
                sources.push(Source::Fields(vec![(field.to_owned(), column)]));
            }
        }
        let times = (0..header.len()).filter(|&column| is_time(&header[column])).collect();
        Self { names, sources, times }
    }

    /// Whether a line has nothing but further elements.
    pub(super) fn goes_on(&self, line: &StringRecord) -> bool {
        let is_blank = |column: usize| line[column].trim().is_empty();
        self.times.first().is_some_and(|&time| is_blank(time))
            && self.sources.iter().all(|source| match source {
                Source::Cell(column) => is_blank(*column),
                Source::Elements(column) => !is_whole(&line[*column]),
                Source::Fields(_) => true,
            })
    }

    /// One cell for each name, from a row's first line and those that go on with it.
    pub(super) fn cells<'a>(
        &'a self,
        lines: &'a [StringRecord],
        value: impl Fn(usize, &'a str) -> Option<&'a str> + Copy,
    ) -> impl Iterator<Item = Option<std::borrow::Cow<'a, str>>> {
        let cell = move |line: &'a StringRecord, column: usize| value(column, &line[column]);
        self.sources.iter().map(move |source| {
            let elements: Value = match source {
                Source::Elements(column)
                    if lines.len() > 1 && !is_whole(&lines[0][*column])
                        || cell(&lines[0], *column).is_some_and(|own| !is_whole(own)) =>
                {
                    lines.iter().filter_map(|line| cell(line, *column)).collect()
                }
                Source::Cell(column) | Source::Elements(column) => {
                    return cell(&lines[0], *column).map(Into::into);
                }
                Source::Fields(fields) => {
                    let element = |line| {
                        let field = |(name, column): &(String, usize)| {
                            Some((name.clone(), cell(line, *column)?.into()))
                        };
                        Some(fields.iter().filter_map(field).collect::<Map<_, _>>())
                            .filter(|own| !own.is_empty())
                    };
                    lines.iter().filter_map(element).collect()
                }
            };
            Some(elements.to_string().into())
        })
    }
}

fn is_whole(cell: &str) -> bool {
    cell.trim_start().starts_with(['[', '{'])
}
