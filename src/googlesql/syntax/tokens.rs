//! Tokenizes a script, mending the few sequences that sqlparser misreads.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::dialect::{GoogleSql, is_reserved};
use super::literals;
use crate::googlesql::limits;
use crate::googlesql::mistake::{Mistake, Planned, refuse};

pub(super) fn tokenize(sql: &str) -> Planned<Vec<TokenWithSpan>> {
    if sql.len() > limits::SCRIPT_BYTES {
        refuse!("The SQL has {} bytes, and the limit is {}", sql.len(), limits::SCRIPT_BYTES);
    }
    let (masked, mut literals) = literals::mask(sql)?;
    let mut tokens =
        Tokenizer::new(&GoogleSql, &masked).tokenize_with_location().map_err(ParserError::from)?;
    tokens.dedup_by(|a, b| is_space(a) && is_space(b));

    let mut mended: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut positions = 0;
    for mut token in tokens {
        if let Some(literal) = literals.remove(&(token.span.start.column as usize - 1)) {
            token.token = literal;
        } else if let Token::HexStringLiteral(digits) = &token.token {
            token.token = Token::Number(format!("0x{digits}"), false);
        } else if matches!(&token.token, Token::Placeholder(mark) if mark == "?") {
            positions += 1;
            token.token = Token::make_word(&format!("@{positions}"), None);
        }
        // Literals in a row are one.
        if let Some(last) = mended.iter_mut().rfind(|token| !is_space(token))
            && let (Token::SingleQuotedString(text), Token::SingleQuotedString(more))
            | (Token::HexStringLiteral(text), Token::HexStringLiteral(more)) =
                (&mut last.token, &token.token)
        {
            text.push_str(more);
            last.span.end = token.span.end;
            continue;
        }
        let mut earlier = mended.iter().rev().filter(|token| !is_space(token));
        let (last, before_last) = (earlier.next(), earlier.next());
        let after_offset = last.is_some_and(|last| is(last, Keyword::OFFSET))
            && before_last.is_some_and(|word| is(word, Keyword::WITH));
        match &mut token.token {
            // Even a reserved word may name a field.
            Token::Word(word) if last.is_some_and(|last| last.token == Token::Period) => {
                word.keyword = Keyword::NoKeyword
            }
            Token::Word(word) if word.keyword == Keyword::TOP => word.keyword = Keyword::NoKeyword,
            // sqlparser would take a keyword after WITH OFFSET for its alias.
            Token::Word(word)
                if after_offset && word.keyword != Keyword::AS && is_reserved(word.keyword) =>
            {
                mended.push(TokenWithSpan::new(Token::make_word("offset", Some('`')), token.span));
            }
            Token::Word(word)
                if word.keyword == Keyword::OFFSET
                    && last.is_some_and(|last| is(last, Keyword::WITH)) =>
            {
                wrap_path_in_unnest(&mut mended);
            }
            _ => {}
        }
        mended.push(token);
    }
    check_shape(&mended)?;
    Ok(mended)
}

pub(in crate::googlesql) fn ends_with_semicolon(sql: &str) -> Planned<bool> {
    let last = tokenize(sql)?.into_iter().rfind(|token| !is_space(token));
    Ok(last.is_some_and(|last| last.token == Token::SemiColon))
}

#[cfg(feature = "flight")]
pub(in crate::googlesql) fn parameter_names(sql: &str) -> Planned<Vec<String>> {
    let names = tokenize(sql)?.into_iter().filter_map(|token| match token.token {
        Token::Word(word) if word.quote_style.is_none() => {
            word.value.strip_prefix('@').map(str::to_owned)
        }
        _ => None,
    });
    Ok(itertools::Itertools::unique_by(names, |name| name.to_lowercase()).collect())
}

fn is_space(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

fn is(token: &TokenWithSpan, keyword: Keyword) -> bool {
    matches!(&token.token, Token::Word(word) if word.keyword == keyword)
}

/// Turns `t.labels AS l WITH`, at the end of `tokens`, into `UNNEST(t.labels) AS l WITH`.
fn wrap_path_in_unnest(tokens: &mut Vec<TokenWithSpan>) {
    /// WITH, the alias, AS, the last name and its dot.
    const LOOK_BACK: usize = 5;
    let in_path = |token: &TokenWithSpan| matches!(token.token, Token::Word(_) | Token::Period);
    let mut recent =
        tokens.iter().enumerate().rev().filter(|(_, token)| !is_space(token)).take(LOOK_BACK);
    let Some((dot, _)) = recent
        .by_ref()
        .take_while(|(_, token)| in_path(token))
        .find(|(_, token)| token.token == Token::Period)
    else {
        return;
    };
    let start =
        tokens[..dot].iter().rposition(|token| !in_path(token)).map_or(0, |before| before + 1);
    let span = tokens[start].span;
    tokens.insert(dot + 2, TokenWithSpan::new(Token::RParen, span));
    tokens.splice(
        start..start,
        [Token::make_keyword("UNNEST"), Token::LParen].map(|token| TokenWithSpan::new(token, span)),
    );
}

/// Refuses what would give a tree too deep to walk or to drop. The parser limits its own recursion,
/// but builds a chain of operators in a loop.
fn check_shape(tokens: &[TokenWithSpan]) -> Planned<()> {
    // For each open bracket: its operators since the last comma, and its set operations.
    let mut levels = vec![(0, 0)];
    for token in tokens {
        let depth = levels.len();
        let (operators, set_operations) = &mut levels[depth - 1];
        match &token.token {
            Token::LParen | Token::LBracket => {
                *operators += usize::from(token.token == Token::LBracket);
                levels.push((0, 0));
            }
            Token::RParen | Token::RBracket if depth > 1 => drop(levels.pop()),
            Token::SemiColon => (*operators, *set_operations) = (0, 0),
            Token::Comma => *operators = 0,
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT => {
                    (*operators, *set_operations) = (0, *set_operations + 1)
                }
                Keyword::WHEN | Keyword::THEN => {}
                keyword => *operators += usize::from(is_reserved(keyword)),
            },
            Token::Whitespace(_)
            | Token::Number(..)
            | Token::SingleQuotedString(_)
            | Token::Period => {}
            _ => *operators += 1,
        }
        let problem = if levels.len() > limits::NESTING {
            format!("The SQL is nested deeper than the limit of {}", limits::NESTING)
        } else if levels
            .iter()
            .map(|(operators, set_operations)| operators + set_operations)
            .sum::<usize>()
            > limits::CHAIN
        {
            format!("The SQL has more operators in a row than the limit of {}", limits::CHAIN)
        } else {
            continue;
        };
        return Err(Mistake::new(problem).at(|| token.span));
    }
    Ok(())
}
