//! sqlparser's BigQuery dialect, with GoogleSQL's reserved words and precedence.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, DateTimeField, Expr, FunctionArg, FunctionArgExpr, Ident,
    ObjectName, UnaryOperator,
};
use datafusion::sql::sqlparser::dialect::{BigQueryDialect, Dialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

type Parsed = Result<Expr, ParserError>;

/// Between `+` and `&`.
const SHIFT_PRECEDENCE: u8 = 26;

/// The reserved words that can follow an expression or a table, or begin one.
#[rustfmt::skip]
pub(super) fn is_reserved(keyword: Keyword) -> bool {
    use Keyword::*;
    matches!(
        keyword,
        ALL | AND | ANY | ARRAY | AS | ASC | BETWEEN | BY | CASE | CAST | COLLATE | CREATE | CROSS
            | CUBE | DEFAULT | DESC | DISTINCT | ELSE | END | EXCEPT | EXISTS | EXTRACT | FALSE
            | FETCH | FOR | FROM | FULL | GROUP | HAVING | IF | IGNORE | IN | INNER | INTERSECT
            | INTERVAL | INTO | IS | JOIN | LATERAL | LEFT | LIKE | LIMIT | MATCH_RECOGNIZE | NATURAL
            | NOT | NULL | ON | OR | ORDER | OUTER | OVER | PARTITION | QUALIFY | RESPECT | RIGHT
            | ROLLUP | SELECT | SET | SOME | STRUCT | TABLESAMPLE | THEN | TO | TRUE | UNION | UNNEST
            | USING | WHEN | WHERE | WINDOW | WITH
    )
}

#[derive(Debug)]
pub(super) struct GoogleSql;

macro_rules! as_in_bigquery {
    ($($question:ident),*) => {
        $(fn $question(&self) -> bool { BigQueryDialect.$question() })*
    };
}

impl Dialect for GoogleSql {
    as_in_bigquery!(
        require_interval_qualifier,
        supports_group_by_expr,
        supports_pipe_operator,
        supports_projection_trailing_commas,
        supports_select_expr_star,
        supports_select_wildcard_except,
        supports_select_wildcard_replace,
        supports_struct_literal,
        supports_table_versioning,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg
    );

    /// Much of the parser asks for the dialect's type.
    fn dialect(&self) -> TypeId {
        BigQueryDialect.dialect()
    }

    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        BigQueryDialect.is_delimited_identifier_start(ch)
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        BigQueryDialect.is_identifier_start(ch)
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        BigQueryDialect.is_identifier_part(ch)
    }

    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        BigQueryDialect.is_column_alias(keyword, parser)
            && !matches!(keyword, Keyword::QUALIFY | Keyword::WINDOW)
    }

    fn is_table_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        !is_reserved(*keyword) && !matches!(keyword, Keyword::PIVOT | Keyword::UNPIVOT)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Like | Precedence::Is => BigQueryDialect.prec_value(Precedence::Eq),
            // It ends the operand of an EXTRACT, and stands nowhere else.
            Precedence::AtTz => self.prec_unknown(),
            other => BigQueryDialect.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match &parser.peek_token_ref().token {
            Token::ShiftLeft | Token::ShiftRight => Some(Ok(SHIFT_PRECEDENCE)),
            Token::Word(word) if !is_reserved(word.keyword) => Some(Ok(self.prec_unknown())),
            _ => None,
        }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parsed> {
        let combine: fn(Box<Expr>, Box<Expr>) -> Expr = if parser.consume_token(&Token::ShiftLeft) {
            |left, right| Expr::BinaryOp { left, op: BinaryOperator::PGBitwiseShiftLeft, right }
        } else if parser.consume_token(&Token::ShiftRight) {
            |left, right| Expr::BinaryOp { left, op: BinaryOperator::PGBitwiseShiftRight, right }
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[
            Keyword::IS,
            Keyword::NOT,
            Keyword::DISTINCT,
            Keyword::FROM,
        ]) {
            Expr::IsNotDistinctFrom
        } else {
            return is_list_in_parentheses(parser, parser.peek_keyword(Keyword::NOT))
                .then(|| in_list(parser, left));
        };
        Some(
            parser
                .parse_subexpr(precedence)
                .map(|right| combine(Box::new(left.clone()), Box::new(right))),
        )
    }

    /// A word that GoogleSQL does not reserve is a name or a function, whatever other dialects
    /// make of it.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed> {
        if parser.consume_token(&Token::Tilde) {
            let operand = parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp));
            return Some(operand.map(|expr| Expr::UnaryOp {
                op: UnaryOperator::BitwiseNot,
                expr: Box::new(expr),
            }));
        }
        let Token::Word(word) = &parser.peek_token_ref().token else {
            let is_query = after_inner_parentheses(ahead(parser)).is_some_and(continues_a_query);
            return is_query.then(|| subquery(parser));
        };
        match (word.keyword, &parser.peek_nth_token_ref(1).token) {
            (Keyword::ARRAY, Token::Lt) => Some(typed_array(parser)),
            (Keyword::EXTRACT, _) => Some(extract(parser)),
            (Keyword::INTERVAL, _) => Some(interval(parser)),
            (Keyword::NOT, _) => Some(after_keyword(parser, Parser::parse_not)),
            (Keyword::CASE, _) => Some(after_keyword(parser, Parser::parse_case_expr)),
            (Keyword::CAST, _) => {
                Some(after_keyword(parser, |rest| rest.parse_cast_expr(CastKind::Cast)))
            }
            (Keyword::SAFE_CAST, Token::LParen) => {
                Some(after_keyword(parser, |rest| rest.parse_cast_expr(CastKind::SafeCast)))
            }
            (
                Keyword::IF
                | Keyword::LEFT
                | Keyword::RIGHT
                | Keyword::ALL
                | Keyword::SOME
                | Keyword::COLLATE,
                Token::LParen,
            ) => Some(call(parser)),
            (
                Keyword::ARRAY
                | Keyword::EXISTS
                | Keyword::FALSE
                | Keyword::NULL
                | Keyword::STRUCT
                | Keyword::TRUE,
                _,
            ) => None,
            (keyword, _) if is_reserved(keyword) => {
                Some(parser.expected_ref("an expression", parser.peek_token_ref()))
            }
            (_, Token::LParen) => Some(call(parser)),
            (keyword, Token::SingleQuotedString(_)) if keyword != Keyword::NoKeyword => None,
            _ => Some(parser.parse_identifier().map(Expr::Identifier)),
        }
    }
}

fn call(parser: &mut Parser) -> Parsed {
    let name = parser.parse_identifier()?;
    let mut call = parser.parse_function(ObjectName::from(vec![name]))?;
    // In `LAST_VALUE(f(x) IGNORE NULLS)`, sqlparser gives the two words to `f`.
    if let Expr::Function(function) = &mut call
        && function.over.is_none()
        && function.null_treatment.take().is_some()
    {
        parser.prev_token();
        parser.prev_token();
    }
    Ok(call)
}

/// The tokens that are left, less spaces.
fn ahead<'a>(parser: &'a Parser) -> impl Iterator<Item = &'a Token> {
    let tokens = (parser.index()..).map(|index| &parser.token_at(index).token);
    tokens.filter(|token| !matches!(token, Token::Whitespace(_)))
}

/// If `tokens` begin with `((...)`, the token after that.
fn after_inner_parentheses<'a>(mut tokens: impl Iterator<Item = &'a Token>) -> Option<&'a Token> {
    if tokens.by_ref().take(2).any(|token| *token != Token::LParen) {
        return None;
    }
    let mut depth = 1;
    tokens.find(|token| {
        depth += i32::from(**token == Token::LParen) - i32::from(**token == Token::RParen);
        depth == 0 || **token == Token::EOF
    })?;
    tokens.next()
}

fn continues_a_query(token: &Token) -> bool {
    use Keyword::{EXCEPT, INTERSECT, LIMIT, ORDER, UNION};
    matches!(token, Token::Word(word) if [UNION, INTERSECT, EXCEPT, ORDER, LIMIT].contains(&word.keyword))
}

/// Whether `IN ((...), ...` or the like comes next, which sqlparser would take for a subquery.
fn is_list_in_parentheses(parser: &Parser, negated: bool) -> bool {
    let mut tokens = ahead(parser).skip(negated.into());
    matches!(tokens.next(), Some(Token::Word(word)) if word.keyword == Keyword::IN)
        && after_inner_parentheses(tokens)
            .is_some_and(|token| *token != Token::RParen && !continues_a_query(token))
}

/// `((SELECT ...) UNION ...)`, which sqlparser would take for an expression.
fn subquery(parser: &mut Parser) -> Parsed {
    parser.expect_token(&Token::LParen)?;
    let query = parser.parse_query()?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Subquery(query))
}

fn in_list(parser: &mut Parser, value: &Expr) -> Parsed {
    let negated = parser.parse_keyword(Keyword::NOT);
    parser.expect_keyword_is(Keyword::IN)?;
    parser.expect_token(&Token::LParen)?;
    let list = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::InList { expr: Box::new(value.clone()), list, negated })
}

/// Left to itself, sqlparser would hide an error here: it tries again with the keyword as a name, at
/// every depth.
fn after_keyword<'a>(parser: &mut Parser<'a>, rest: fn(&mut Parser<'a>) -> Parsed) -> Parsed {
    parser.advance_token();
    rest(parser)
}

/// `ARRAY<T>[...]`, as a cast of the elements.
fn typed_array(parser: &mut Parser) -> Parsed {
    let data_type = parser.parse_data_type()?;
    parser.expect_token(&Token::LBracket)?;
    let expr = Box::new(parser.parse_array_expr(true)?);
    Ok(Expr::Cast { kind: CastKind::Cast, expr, data_type, array: true, format: None })
}

/// `EXTRACT(part FROM value AT TIME ZONE zone)`, as the call `EXTRACT(value, part, zone)`.
fn extract(parser: &mut Parser) -> Parsed {
    let name = parser.parse_identifier()?;
    parser.expect_token(&Token::LParen)?;
    let part = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::FROM)?;
    let mut args = vec![parser.parse_expr()?, part];
    if parser.parse_keywords(&[Keyword::AT, Keyword::TIME, Keyword::ZONE]) {
        args.push(parser.parse_expr()?);
    }
    parser.expect_token(&Token::RParen)?;
    let args =
        args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Ok(Expr::Function(ast::Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }))
}

fn interval(parser: &mut Parser) -> Parsed {
    parser.advance_token();
    let value = Box::new(parser.parse_expr()?);
    let unit = |parser: &mut Parser| match &parser.peek_token_ref().token {
        Token::Word(_) => parser.parse_identifier().map(|unit: Ident| DateTimeField::Custom(unit)),
        _ => parser.expected_ref("a unit, such as DAY", parser.peek_token_ref()),
    };
    let leading_field = Some(unit(parser)?);
    let last_field = parser.parse_keyword(Keyword::TO).then(|| unit(parser)).transpose()?;
    Ok(Expr::Interval(ast::Interval {
        value,
        leading_field,
        leading_precision: None,
        last_field,
        fractional_seconds_precision: None,
    }))
}
