//! Takes strings, quoted names and comments out of the text before it is tokenized.
//!
//! sqlparser's escapes are not GoogleSQL's, so we read these ourselves. What is left is one line of
//! ASCII with every byte in its place.

use std::collections::HashMap;

use datafusion::sql::sqlparser::tokenizer::Token;

use crate::googlesql::mistake::{Mistake, Planned, refuse, span_of};

/// The text, with each literal as a quoted run of spaces, and the literals by where they start.
pub(super) fn mask(sql: &str) -> Planned<(String, HashMap<usize, Token>)> {
    let (mut masked, mut literals) = (String::with_capacity(sql.len()), HashMap::new());
    while let Some(first) = sql[masked.len()..].chars().next() {
        let (start, rest) = (masked.len(), &sql[masked.len()..]);
        let blame = |mistake: Mistake| mistake.at(|| span_of(start..start + first.len_utf8()));
        let word =
            rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let prefix = ["", "r", "b", "rb", "br"]
            .into_iter()
            .find(|prefix| rest[..word].eq_ignore_ascii_case(prefix));

        let blank = if rest.starts_with("--") || first == '#' {
            rest.find(['\n', '\r']).unwrap_or(rest.len())
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment
                .find("*/")
                .ok_or_else(|| blame(Mistake::new("Syntax error: Unclosed comment")))?
                + "/**/".len()
        } else if first.is_whitespace() || first == '\u{feff}' {
            first.len_utf8()
        } else if let Some(prefix) =
            prefix.filter(|_| rest[word..].starts_with(['\'', '"']) || first == '`')
        {
            let (token, length) = quoted(prefix, &rest[word..]).map_err(blame)?;
            let quote = if first == '`' { '`' } else { '\'' };
            if masked.ends_with(quote) {
                return Err(blame(Mistake::new(
                    "Syntax error: Put a backslash before a quote inside a literal",
                )));
            }
            literals.insert(start, token);
            masked.extend(
                [quote]
                    .into_iter()
                    .chain(std::iter::repeat_n(' ', word + length - 2))
                    .chain([quote]),
            );
            0
        } else if first.is_ascii_graphic() {
            masked.push_str(&rest[..word.max(1)]);
            0
        } else {
            return Err(blame(Mistake::new(format!(
                "Syntax error: Illegal input character {first:?}"
            ))));
        };
        masked.extend(std::iter::repeat_n(' ', blank));
    }
    Ok((masked, literals))
}

/// The literal or name that begins with the quote at the start of `text`, and its length.
fn quoted(prefix: &str, text: &str) -> Planned<(Token, usize)> {
    let triple = ["'''", "\"\"\""].into_iter().find(|triple| text.starts_with(triple));
    let quote = triple.unwrap_or(&text[..1]);
    let bytes = text.as_bytes();
    let mut end = quote.len();
    loop {
        match bytes.get(end) {
            Some(b'\\') => end += 2,
            Some(_) if bytes[end..].starts_with(quote.as_bytes()) => break,
            Some(byte) if triple.is_some() || !matches!(byte, b'\n' | b'\r') => end += 1,
            _ => refuse!(
                "Syntax error: Unclosed {}",
                match quote {
                    "`" => "identifier",
                    _ if triple.is_some() => "triple-quoted string literal",
                    _ => "string literal",
                }
            ),
        }
    }
    let (body, is_bytes) = (text[quote.len()..end].replace("\r\n", "\n"), prefix.contains('b'));
    let value = if prefix.contains('r') { body.into_bytes() } else { unescape(&body, is_bytes)? };
    let token = if is_bytes {
        Token::HexStringLiteral(hex::encode(value))
    } else {
        let value = String::from_utf8(value).map_err(Mistake::new)?;
        if quote == "`" {
            Token::make_word(&value, Some('`'))
        } else {
            Token::SingleQuotedString(value)
        }
    };
    Ok((token, end + quote.len()))
}

fn unescape(mut text: &str, is_bytes: bool) -> Planned<Vec<u8>> {
    let mut value = Vec::with_capacity(text.len());
    while let Some((plain, escape)) = text.split_once('\\') {
        value.extend(plain.bytes());
        let number = |digits: std::ops::Range<usize>, radix| {
            let end = digits.end;
            let digits = escape.get(digits).filter(|digits| !digits.starts_with('+'))?;
            Some((u32::from_str_radix(digits, radix).ok()?, end))
        };
        let decoded = match escape.bytes().next() {
            Some(b'x' | b'X') => number(1..3, 16),
            Some(b'0'..=b'3') => number(0..3, 8),
            Some(b'u') if !is_bytes => number(1..5, 16),
            Some(b'U') if !is_bytes => number(1..9, 16),
            Some(same @ (b'\\' | b'?' | b'"' | b'\'' | b'`')) => Some((same.into(), 1)),
            Some(letter) => {
                (7..).zip(b"abtnvfr").find(|(_, name)| **name == letter).map(|(code, _)| (code, 1))
            }
            None => None,
        };
        let Some((character, length)) =
            decoded.and_then(|(code, length)| Some((char::from_u32(code)?, length)))
        else {
            let shown: String = escape.chars().take(1).collect();
            refuse!(
                "Syntax error: Illegal escape sequence \\{shown}; a raw string, r'...', keeps its backslashes"
            );
        };
        match is_bytes {
            true => value.push(character as u8),
            false => value.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
        text = &escape[length..];
    }
    value.extend(text.bytes());
    Ok(value)
}
