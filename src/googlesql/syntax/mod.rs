//! From a script's text to its statements. sqlparser parses the queries, expressions and types.

mod dialect;
mod literals;
mod tokens;

use datafusion::sql::sqlparser::ast::{self, Expr, Ident, ObjectName, Query};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use self::dialect::GoogleSql;
pub(super) use self::tokens::ends_with_semicolon;
#[cfg(feature = "flight")]
pub(super) use self::tokens::parameter_names;
use super::limits;
use super::mistake::{Mistake, Planned, refuse, span_of};
use super::types::Type;

#[derive(Debug)]
pub(super) struct Statement {
    /// Its first token.
    pub span: Span,
    pub action: Action,
}

#[derive(Debug)]
pub(super) enum Action {
    Query(Box<Query>),
    Explain {
        analyze: bool,
        query: Box<Query>,
    },
    Declare {
        names: Vec<Ident>,
        kind: Option<Type>,
        default: Option<Expr>,
    },
    /// With several names, the value is a struct.
    Set {
        names: Vec<Ident>,
        value: Expr,
    },
    CreateTable {
        name: Ident,
        existing: Existing,
        columns: Vec<(Ident, Type)>,
        query: Option<Box<Query>>,
    },
    Insert {
        name: Ident,
        columns: Vec<Ident>,
        query: Box<Query>,
    },
    DropTable {
        name: Ident,
        if_exists: bool,
    },
    CreateFunction {
        name: Ident,
        existing: Existing,
        function: UserFunction,
    },
    Assert {
        condition: Expr,
        message: Option<String>,
    },
    Block(Vec<Statement>),
    /// The first branch whose condition is true. That of ELSE always is.
    If(Vec<(Expr, Vec<Statement>)>),
}

/// What a CREATE does about a thing of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Existing {
    Refuse,
    Replace,
    Keep,
}

#[derive(Debug)]
pub(super) struct UserFunction {
    /// A parameter with no type is `ANY TYPE`.
    pub parameters: Vec<(Ident, Option<Type>)>,
    pub returns: Option<Type>,
    pub body: FunctionBody,
}

#[derive(Debug)]
pub(super) enum FunctionBody {
    Sql(Box<Expr>),
    JavaScript(String),
}

pub(super) fn parse_script(sql: &str) -> Planned<Vec<Statement>> {
    parse(sql, |parser| statements(parser, 0))
}

pub(super) fn parse_type(text: &str) -> Planned<Type> {
    parse(text, data_type)
}

fn parse<T>(sql: &str, whole: impl FnOnce(&mut Parser) -> Planned<T>) -> Planned<T> {
    let parser = Parser::new(&GoogleSql).with_recursion_limit(2 * limits::NESTING);
    let mut parser = parser.with_tokens_with_locations(tokens::tokenize(sql)?);
    let parsed = whole(&mut parser).and_then(|parsed| match parser.peek_token_ref().token {
        Token::EOF => Ok(parsed),
        _ => Ok(parser.expected_ref("the end of the statement", parser.peek_token_ref())?),
    });
    let end = sql.trim_end().len();
    parsed.map_err(|mistake| mistake.at(|| parser.peek_token_ref().span).at(|| span_of(end..end)))
}

/// The statements up to the end of the script or of a block.
fn statements(parser: &mut Parser, depth: usize) -> Planned<Vec<Statement>> {
    if depth > limits::NESTING {
        refuse!("Blocks are nested deeper than the limit of {}", limits::NESTING);
    }
    let mut statements = Vec::new();
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        let next = parser.peek_token_ref();
        if next.token == Token::EOF
            || parser
                .peek_one_of_keywords(&[
                    Keyword::END,
                    Keyword::ELSE,
                    Keyword::ELSEIF,
                    Keyword::EXCEPTION,
                ])
                .is_some()
        {
            return Ok(statements);
        }
        statements.push(Statement { span: next.span, action: action(parser, depth)? });
        if !parser.consume_token(&Token::SemiColon) {
            return Ok(statements);
        }
    }
}

fn action(parser: &mut Parser, depth: usize) -> Planned<Action> {
    let first = parser.next_token();
    let Token::Word(word) = &first.token else {
        parser.prev_token();
        return Ok(Action::Query(parser.parse_query()?));
    };
    Ok(match word.keyword {
        Keyword::SELECT | Keyword::WITH => {
            parser.prev_token();
            Action::Query(parser.parse_query()?)
        }
        Keyword::EXPLAIN => Action::Explain {
            analyze: parser.parse_keyword(Keyword::ANALYZE),
            query: parser.parse_query()?,
        },
        Keyword::DECLARE => {
            let names = parser.parse_comma_separated(Parser::parse_identifier)?;
            let kind =
                (!parser.peek_keyword(Keyword::DEFAULT)).then(|| data_type(parser)).transpose()?;
            let default =
                parser.parse_keyword(Keyword::DEFAULT).then(|| parser.parse_expr()).transpose()?;
            Action::Declare { names, kind, default }
        }
        Keyword::SET => {
            let names = match optional_list(parser, name)? {
                names if names.is_empty() => vec![name(parser)?],
                names => names,
            };
            parser.expect_token(&Token::Eq)?;
            Action::Set { names, value: parser.parse_expr()? }
        }
        Keyword::CREATE => create(parser).map_err(|mistake| mistake.at(|| first.span))?,
        Keyword::INSERT => {
            let _ = parser.parse_keyword(Keyword::INTO);
            let table = temporary_name(parser)?;
            let is_query = matches!(&parser.peek_nth_token_ref(1).token, Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH));
            let columns = if is_query { Vec::new() } else { optional_list(parser, name)? };
            Action::Insert { name: table, columns, query: parser.parse_query()? }
        }
        Keyword::DROP if parser.parse_keyword(Keyword::TABLE) => {
            let if_exists = parser.parse_keywords(&[Keyword::IF, Keyword::EXISTS]);
            Action::DropTable { name: temporary_name(parser)?, if_exists }
        }
        Keyword::ASSERT => {
            let condition = parser.parse_expr()?;
            let message = parser
                .parse_keyword(Keyword::AS)
                .then(|| parser.parse_literal_string())
                .transpose()?;
            Action::Assert { condition, message }
        }
        Keyword::BEGIN if !parser.peek_keyword(Keyword::TRANSACTION) => {
            let body = statements(parser, depth + 1)?;
            if parser.peek_keyword(Keyword::EXCEPTION) {
                return Err(Mistake::unsupported("EXCEPTION"));
            }
            parser.expect_keyword_is(Keyword::END)?;
            Action::Block(body)
        }
        Keyword::IF => {
            let mut branches = Vec::new();
            while branches.is_empty() || parser.parse_keyword(Keyword::ELSEIF) {
                let condition = parser.parse_expr()?;
                parser.expect_keyword_is(Keyword::THEN)?;
                branches.push((condition, statements(parser, depth + 1)?));
            }
            if parser.parse_keyword(Keyword::ELSE) {
                branches
                    .push((Expr::value(ast::Value::Boolean(true)), statements(parser, depth + 1)?));
            }
            parser.expect_keywords(&[Keyword::END, Keyword::IF])?;
            Action::If(branches)
        }
        keyword => {
            let word = word.value.to_ascii_uppercase();
            let message = match keyword {
                Keyword::UPDATE
                | Keyword::DELETE
                | Keyword::MERGE
                | Keyword::TRUNCATE
                | Keyword::ALTER => {
                    format!(
                        "{word} is not supported: the views are read-only, and a TEMP table takes only INSERT"
                    )
                }
                Keyword::SHOW | Keyword::DESCRIBE | Keyword::DESC => format!(
                    "{word} is not supported: query slotlog.views and slotlog.columns instead"
                ),
                Keyword::FROM => "Pipe syntax is not supported".to_owned(),
                Keyword::NoKeyword if word != "LOOP" => format!(
                    "Syntax error: Expected a statement, found {word}{}",
                    crate::error::suggestion(&word, ["SELECT", "WITH", "DECLARE", "CREATE"])
                ),
                _ => format!("A statement that begins with {word} is not supported"),
            };
            return Err(Mistake::new(message).at(|| first.span));
        }
    })
}

fn create(parser: &mut Parser) -> Planned<Action> {
    let replace = parser.parse_keywords(&[Keyword::OR, Keyword::REPLACE]);
    let temporary = parser.parse_one_of_keywords(&[Keyword::TEMP, Keyword::TEMPORARY]).is_some();
    let object = parser.next_token().to_string().to_ascii_uppercase();
    let existing = match parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]) {
        true => Existing::Keep,
        false if replace => Existing::Replace,
        false => Existing::Refuse,
    };
    match (object.as_str(), temporary) {
        ("TABLE", true) => {
            let table = temporary_name(parser)?;
            let columns = optional_list(parser, |parser| Ok((name(parser)?, data_type(parser)?)))?;
            // These say how BigQuery lays a table out, and change no answer.
            for layout in [Keyword::PARTITION, Keyword::CLUSTER] {
                if parser.parse_keywords(&[layout, Keyword::BY]) {
                    parser.parse_comma_separated(Parser::parse_expr)?;
                }
            }
            parser.maybe_parse_options(Keyword::OPTIONS)?;
            let has_query = parser.parse_keyword(Keyword::AS) || columns.is_empty();
            let query = has_query.then(|| parser.parse_query()).transpose()?;
            Ok(Action::CreateTable { name: table, existing, columns, query })
        }
        ("FUNCTION", true) => Ok(Action::CreateFunction {
            name: name(parser)?,
            existing,
            function: function(parser)?,
        }),
        ("TABLE", false) => refuse!(
            "slotlog keeps no tables of yours. Use CREATE TEMP TABLE, or run the query with --format parquet and save its output"
        ),
        ("FUNCTION", false) => {
            refuse!("slotlog keeps no functions of yours. Use CREATE TEMP FUNCTION")
        }
        _ => Err(Mistake::unsupported(format!("CREATE {object}"))),
    }
}

fn function(parser: &mut Parser) -> Planned<UserFunction> {
    let parameters = optional_list(parser, |parser| {
        let name = name(parser)?;
        let any_type = parser.parse_keywords(&[Keyword::ANY, Keyword::TYPE]);
        Ok((name, (!any_type).then(|| data_type(parser)).transpose()?))
    })?;
    let returns = parser.parse_keyword(Keyword::RETURNS).then(|| data_type(parser)).transpose()?;
    let _ = parser.parse_keyword(Keyword::DETERMINISTIC)
        || parser.parse_keywords(&[Keyword::NOT, Keyword::DETERMINISTIC]);
    let language = parser.parse_keyword(Keyword::LANGUAGE).then(|| name(parser)).transpose()?;
    function_options(parser)?;
    parser.expect_keyword_is(Keyword::AS)?;
    let body = match language.map(|language| language.value.to_ascii_lowercase()).as_deref() {
        Some("js") => FunctionBody::JavaScript(parser.parse_literal_string()?),
        None | Some("sql") => FunctionBody::Sql(Box::new(parser.parse_expr()?)),
        Some(other) => return Err(Mistake::unsupported(format!("LANGUAGE {other}"))),
    };
    function_options(parser)?;
    Ok(UserFunction { parameters, returns, body })
}

fn function_options(parser: &mut Parser) -> Planned<()> {
    for option in parser.maybe_parse_options(Keyword::OPTIONS)?.unwrap_or_default() {
        if !matches!(&option, ast::SqlOption::KeyValue { key, .. } if key.value.eq_ignore_ascii_case("description"))
        {
            return Err(Mistake::unsupported(format!("The option {option}")));
        }
    }
    Ok(())
}

/// A list in parentheses, if one comes next.
fn optional_list<T>(
    parser: &mut Parser,
    item: impl Fn(&mut Parser) -> Planned<T>,
) -> Planned<Vec<T>> {
    let mut items = Vec::new();
    if parser.consume_token(&Token::LParen) {
        while !parser.consume_token(&Token::RParen) {
            items.push(item(parser)?);
            if parser.peek_token_ref().token != Token::RParen {
                parser.expect_token(&Token::Comma)?;
            }
        }
    }
    Ok(items)
}

fn name(parser: &mut Parser) -> Planned<Ident> {
    let name = parser.parse_identifier()?;
    if name.value.starts_with('@') {
        return Err(Mistake::unsupported(format!("Setting {name}")).at(|| name.span));
    }
    Ok(name)
}

fn data_type(parser: &mut Parser) -> Planned<Type> {
    let span = parser.peek_token_ref().span;
    Type::from_sql(&parser.parse_data_type()?).map_err(|mistake| mistake.at(|| span))
}

fn temporary_name(parser: &mut Parser) -> Planned<Ident> {
    let span = parser.peek_token_ref().span;
    match temporary_table(&path(&parser.parse_object_name(true)?)) {
        Some(name) => Ok(Ident::with_span(span, name)),
        None => Err(Mistake::new(
            "The views are read-only: only a TEMP table, named with no dataset, can be written",
        )
        .at(|| span)),
    }
}

/// The name of the temporary table that a path may stand for.
pub(super) fn temporary_table(path: &[String]) -> Option<&str> {
    match path {
        [name] => Some(name),
        [dataset, name] if dataset.eq_ignore_ascii_case("_SESSION") => Some(name),
        _ => None,
    }
}

/// The parts of a dotted name.
pub(super) fn path(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect()
}
