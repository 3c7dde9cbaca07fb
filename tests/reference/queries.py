"""Random, well-typed GoogleSQL over `changes` and `failovers`, with one right answer each."""

import random
import re

# In a template, <type> is any expression of that type and {a|b} is one of the choices.
ZONE = "{'UTC'|'America/Los_Angeles'|'Asia/Kolkata'|'-03:30'}"
COMPARE = "{=|!=|<|<=|>|>=}"
LITERALS = {
    "int": ["0", "1", "2", "-3", "7", "50", "100", "400"],
    "float": ["0.0", "0.5", "-2.5", "100.25", "1e3"],
    "numeric": ["NUMERIC '0'", "NUMERIC '1.5'", "NUMERIC '-0.333'"],
    "string": ["''", "'etl'", "'prod'", "'team'", "'UPDATE'", "'google'", "' é,b '", "'12'"],
    "bool": ["TRUE", "FALSE"],
    "timestamp": ["TIMESTAMP '2026-03-08 09:30:00'", "TIMESTAMP '2026-03-01 08:00:00.5'"],
    "date": ["DATE '2026-03-08'", "DATE '2026-01-31'"],
    "datetime": ["DATETIME '2026-03-08 02:30:00'"],
    "strings": ["['prod', 'etl']", "ARRAY<STRING>[]", "['a', NULL]"],
    "ints": ["[1, 50, 50]", "[NULL, 0]"],
}
NAMES = {"int": "INT64", "float": "FLOAT64", "strings": "ARRAY<STRING>", "ints": "ARRAY<INT64>"}
TEMPLATES = {
    "int": f"""(<int> {{+|-|*|&|^}} <int>); (- <int>); {{ABS|SIGN}}(<int>); {{SAFE.DIV|SAFE.MOD}}(<int>, <int>)
        LENGTH(<string>); STRPOS(<string>, <string>); ARRAY_LENGTH(<strings>); CAST(<bool> AS INT64)
        SAFE_CAST({{<string>|<float>|<numeric>}} AS INT64); <ints>[{{SAFE_OFFSET|SAFE_ORDINAL}}(<int>)]
        TIMESTAMP_DIFF(<timestamp>, <timestamp>, {{SECOND|MINUTE|HOUR|DAY}}); UNIX_SECONDS(<timestamp>)
        DATE_DIFF(<date>, <date>, {{DAY|WEEK|ISOWEEK|MONTH|YEAR}}); INSTR(<string>, <string>)
        DATETIME_DIFF(<datetime>, <datetime>, {{HOUR|DAY|WEEK|MONTH}})
        EXTRACT({{HOUR|DAY|DAYOFWEEK|WEEK|ISOWEEK|MILLISECOND}} FROM <timestamp> AT TIME ZONE {ZONE})""",
    "float": """({<float>|<int>} {+|-|*} <float>); SAFE_DIVIDE({<int>|<float>}, <int>); (<int> / 8)
        {ROUND|TRUNC|FLOOR|CEIL|ABS}(<float>); {ROUND|TRUNC}(<float>, {1|2|-1}); SAFE.SQRT(<float>)
        CAST({<int>|<numeric>} AS FLOAT64); IEEE_DIVIDE(<int>, <int>); SAFE_CAST(<string> AS FLOAT64)""",
    "numeric": """(<numeric> {+|-|*} {<numeric>|<int>}); SAFE_DIVIDE(<numeric>, <int>)
        SAFE_CAST({<int>|<float>} AS NUMERIC); {ROUND|TRUNC}(<numeric>, {0|2|-1}); FLOOR(<numeric>)""",
    "string": f"""CONCAT(<string>, <string>); (<string> || '-'); {{UPPER|LOWER|TRIM|REVERSE|INITCAP}}(<string>)
        SUBSTR(<string>, <int>{{|, 2}}); {{LEFT|RIGHT|LPAD|RPAD}}(<string>, {{0|2|5}})
        REPLACE(<string>, <string>, 'x'); REGEXP_EXTRACT(<string>, {{r'\\w+'|r'(.)e'|'^$'}})
        REGEXP_REPLACE(<string>, {{'[aeE]'|r'\\s*'}}, '_'); ARRAY_TO_STRING(<strings>, <string>)
        CAST({{<int>|<bool>|<numeric>|<timestamp>|<date>|<datetime>}} AS STRING)
        <strings>[SAFE_OFFSET({{0|1}})]; FORMAT('%5d %s %T', <int>, <string>, {{<strings>|<date>}})
        FORMAT('%.2f', <float>); TO_JSON_STRING(STRUCT(<int> AS a, <strings> AS b, <timestamp> AS c))
        FORMAT_TIMESTAMP('%F %H:%M %a %j', <timestamp>, {ZONE}); STRUCT(<string> AS a, <int> AS b).a""",
    "bool": f"""(<bool> {{AND|OR}} <bool>); (<bool> {{AND|OR}} <bool>); (NOT <bool>)
        (<bool> IS {{|NOT }}{{TRUE|FALSE}}); ({{<int>|<float>|<numeric>}} {COMPARE} {{<int>|<float>}})
        (<string> {COMPARE} <string>); (<timestamp> {COMPARE} <timestamp>); (<date> {COMPARE} <date>)
        (<timestamp> {COMPARE} '2026-03-08'); ({{<int>|<string>|<strings>}} IS {{|NOT }}NULL)
        (<int> {{|NOT }}IN (<int>, <int>{{|, NULL}})); (<string> {{|NOT }}IN UNNEST(<strings>))
        (<int> {{|NOT }}BETWEEN <int> AND <int>); (<string> {{|NOT }}LIKE {{'%e%'|'_t%'|'%'|<string>}})
        (<string> IS {{|NOT }}DISTINCT FROM <string>); ((<int>, <string>) {{=|!=}} (<int>, <string>))
        {{STARTS_WITH|ENDS_WITH}}(<string>, <string>); (<string> IN ('etl', 'bi', 'CREATE'))""",
    "timestamp": f"""TIMESTAMP_{{ADD|SUB}}(<timestamp>, INTERVAL <int> {{SECOND|HOUR}})
        TIMESTAMP_TRUNC(<timestamp>, {{MINUTE|HOUR|DAY|WEEK|MONTH}}{{|, {ZONE}}})
        TIMESTAMP({{<date>|<datetime>}}, {ZONE}); (<timestamp> - INTERVAL 3 DAY)
        TIMESTAMP_BUCKET(<timestamp>, INTERVAL 5 HOUR)""",
    "date": f"""DATE(<timestamp>{{|, {ZONE}}}); DATE_ADD(<date>, INTERVAL {{1|-13}} {{DAY|WEEK|MONTH}})
        DATE_TRUNC(<date>, {{WEEK|ISOWEEK|MONTH|QUARTER}}); LAST_DAY(<date>); (<date> + 1)""",
    "datetime": f"""DATETIME(<timestamp>, {ZONE}); DATETIME_TRUNC(<datetime>, {{HOUR|WEEK}})
        DATETIME_ADD(<datetime>, INTERVAL 1 {{HOUR|MONTH}})""",
    "strings": "SPLIT(<string>, {','|'e'}); [<string>, <string>]; ARRAY_CONCAT(<strings>, <strings>)",
    "ints": "[<int>, <int>]; GENERATE_ARRAY(1, SAFE.MOD(<int>, 4)); ARRAY_REVERSE(<ints>)",
}
CONDITIONALS = "IF(<bool>, <T>, <T>); {COALESCE|IFNULL}(<T>, <T>); CASE WHEN <bool> THEN <T> END"
OF_SCALARS = "NULLIF(<T>, <T>); {GREATEST|LEAST}(<T>, <T>); CASE <int> WHEN 0 THEN <T> ELSE <T> END"
SCALARS = ["int", "int", "string", "string", "bool", "float", "numeric", "timestamp", "date"]
# Sums of floats depend on their order, and NaN has no place in an ordered array.
AGGREGATES = {
    "int": "COUNT(*); COUNT({|DISTINCT }{<int>|<string>}); COUNTIF(<bool>); SUM({|DISTINCT }<int>)",
    "float": "AVG(SAFE.MOD(<int>, 1000))",
    "numeric": "{SUM|AVG}(<numeric>)",
    "bool": "{LOGICAL_AND|LOGICAL_OR}(<bool>)",
}
FRAMES = """; ROWS BETWEEN {UNBOUNDED|1|2} PRECEDING AND {CURRENT ROW|1 FOLLOWING|1 PRECEDING}
    ROWS BETWEEN {CURRENT ROW|1 FOLLOWING} AND {2|UNBOUNDED} FOLLOWING"""
TABLES = {
    "changes": {
        "int": "slot_capacity autoscale.current_slots autoscale.max_slots scheduling_policy.max_slots",
        "string": "reservation_name action user_email edition labels[SAFE_OFFSET(1)].value",
        "bool": "ignore_idle_slots",
        "timestamp": "change_timestamp",
        "strings": "reservation_group_path",
        "labels": "labels",
        "key": "change_timestamp reservation_name",
    },
    "failovers": {
        "string": "reservation_name state to_location",
        "timestamp": "start_time end_time",
        "key": "start_time",
    },
}


def options(templates):
    return [template.strip() for template in re.split(r"[;\n]", templates)]


class Generator:
    """A scope is a list of (type, expression). Its "key" entries together tell its rows apart."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = 0

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def chance(self, probability):
        return self.random.random() < probability

    def fill(self, templates, scope, depth, kind=None):
        text = self.random.choice(options(templates)).replace("<T>", f"<{kind}>")
        while choice := re.search(r"\{([^{}]*)\}", text):
            text = text.replace(choice[0], self.random.choice(choice[1].split("|")), 1)
        return re.sub(r"<([a-z]+)>", lambda hole: self.expr(hole[1], scope, depth - 1), text)

    def expr(self, kind, scope, depth):
        columns = [text for own, text in scope if own == kind]
        if depth <= 0 or self.chance(0.2):
            if columns and self.chance(0.75):
                return self.random.choice(columns)
            if self.chance(0.1):
                return f"CAST(NULL AS {NAMES.get(kind, kind.upper())})"
            return self.random.choice(LITERALS[kind])
        if self.chance(0.12) and kind != "ints":
            return self.subquery(kind, scope, depth)
        if self.chance(0.15):
            templates = f"{CONDITIONALS}; {OF_SCALARS}" if kind in SCALARS else CONDITIONALS
            return self.fill(templates, scope, depth, kind)
        return self.fill(TEMPLATES[kind], scope, depth)

    def condition(self, scope, depth):
        """One that is not constant, and so is likely to pass some rows."""
        for _ in range(10):
            condition = self.expr("bool", scope, depth)
            if any(text in condition for _, text in scope):
                break
        return condition + self.random.choice(["", "", " IS NOT FALSE", " IS NOT TRUE"])

    def aggregate(self, kind, scope, depth):
        if kind in ("string", "strings") and self.chance(0.5) or kind == "strings":
            function = "STRING_AGG" if kind == "string" else "ARRAY_AGG"
            nulls = " IGNORE NULLS" * (kind == "strings" and self.chance(0.5))
            limit = self.fill("{| LIMIT 1| LIMIT 2}", scope, 0)
            value = self.expr("string", scope, depth - 1)
            return f"{function}({value}{nulls} ORDER BY {self.order(scope)} {limit})"
        own = AGGREGATES.get(kind) if self.chance(0.7) else None
        return self.fill(own or "{MIN|MAX}(<T>)", scope, depth, kind)

    def order(self, scope):
        keys = [text for kind, text in scope if kind == "key"]
        if self.chance(0.3):
            keys.insert(0, f"IFNULL({self.expr(self.random.choice(SCALARS), scope, 0)}, NULL)")
        direction = self.random.choice(["", " DESC"])
        return ", ".join(key + (direction if self.chance(0.8) else " DESC") for key in keys)

    def window(self, kind, scope):
        strings = [text for own, text in scope if own == "string"]
        partition = (
            f"PARTITION BY {self.random.choice(strings)} " if strings and self.chance(0.7) else ""
        )
        ordered = f"{partition}ORDER BY {self.order(scope)}"
        if kind == "int" and self.chance(0.3):
            return f"{self.fill('{ROW_NUMBER|RANK|DENSE_RANK}(); NTILE(3)', scope, 0)} OVER ({ordered})"
        if self.chance(0.35):
            default = self.random.choice(["", ", 2", f", 1, {self.random.choice(LITERALS[kind])}"])
            return f"{self.fill('{LAG|LEAD}(<T>', scope, 2, kind)}{default}) OVER ({ordered})"
        framed = "{FIRST_VALUE|LAST_VALUE}(<T>{| IGNORE NULLS}); {MIN|MAX}(<T>)"
        call = self.fill("; ".join(filter(None, [framed, AGGREGATES.get(kind)])), scope, 2, kind)
        if "DISTINCT" in call or "VALUE" not in call and self.chance(0.3):
            return f"{call} OVER ({partition})"
        return f"{call} OVER ({ordered} {self.fill(FRAMES, scope, 0)})"

    def unnest(self, scope, depth):
        element, offset = self.name("e"), self.name("o")
        labels = [text for kind, text in scope if kind == "labels"]
        if labels and self.chance(0.5):
            array = self.random.choice(labels)
            own = [("string", f"{element}.key"), ("string", f"{element}.value")]
        else:
            kind = self.random.choice(["string", "int"])
            array, own = self.expr(kind + "s", scope, depth - 1), [(kind, element)]
        return f"UNNEST({array}) {element} WITH OFFSET {offset}", [
            *own,
            ("int", offset),
            ("key", offset),
        ]

    def table(self, depth):
        alias = self.name("t")
        if depth > 1 and self.chance(0.3):
            sql, columns = self.select(depth - 1)
            return f"({sql}) {alias}", [(kind, f"{alias}.{name}") for kind, name in columns]
        name = self.random.choice(["changes", "changes", "failovers"])
        columns = TABLES[name].items()
        return f"{name} {alias}", [
            (k, f"{alias}.{c}") for k, names in columns for c in names.split()
        ]

    def subquery(self, kind, outer, depth):
        source, own = self.unnest(outer, depth) if self.chance(0.6) else self.table(1)
        scope = own * 2 + [entry for entry in outer if entry[0] != "key"]
        rest = f"FROM {source} WHERE {self.condition(scope, min(depth, 2))}"
        if kind == "bool" and self.chance(0.7):
            member = self.random.choice(["int", "string"])
            test = f"({self.expr(member, outer, 0)} {self.random.choice(['IN', 'NOT IN'])}"
            within = f"{test} (SELECT {self.expr(member, scope, 1)} {rest}))"
            return within if self.chance(0.5) else f"EXISTS (SELECT 1 {rest})"
        if kind == "strings":
            return (
                f"ARRAY(SELECT {self.expr('string', scope, 1)} {rest} ORDER BY {self.order(own)})"
            )
        if self.chance(0.5):
            return f"(SELECT {self.aggregate(kind, own, 1)} {rest})"
        return f"(SELECT {self.expr(kind, scope, 1)} {rest} ORDER BY {self.order(own)} LIMIT 1)"

    def source(self, depth):
        sql, scope = self.table(depth)
        for _ in range(self.random.choice([0, 0, 0, 1, 1, 2])):
            if self.chance(0.5):
                right, own = self.unnest(scope, 1)
                on = self.expr("bool", own * 2 + scope, 1)
                sql += self.random.choice([f" CROSS JOIN {right}", f" LEFT JOIN {right} ON {on}"])
            else:
                right, own = self.table(depth)
                kind = self.random.choice(["string", "string", "timestamp", "int"])
                on = f"{self.expr(kind, scope, 0)} {self.random.choice('==<')} {self.expr(kind, own, 0)}"
                on += f" AND {self.expr('bool', scope + own, 1)}" * self.chance(0.3)
                sql += f" {self.random.choice(['INNER', 'LEFT', 'RIGHT', 'FULL'])} JOIN {right} ON {on}"
            scope = scope + own
        return sql + f" WHERE {self.condition(scope, 2)}" * self.chance(0.5), scope

    def select(self, depth):
        """A query, and its columns."""
        source, scope = self.source(depth)
        kinds = self.random.choices([*SCALARS, "strings"], k=self.random.randint(1, 3))
        shape = self.random.choice(["rows", "rows", "groups", "windows", "distinct"])
        if shape == "groups":
            keys = [
                (k, self.expr(k, scope, 1))
                for k in self.random.sample(SCALARS, self.random.randint(1, 2))
            ]
            values = [(kind, self.aggregate(kind, scope, 2)) for kind in kinds]
            rest = " GROUP BY " + ", ".join(str(place + 1) for place in range(len(keys)))
            rest += f" HAVING {self.aggregate('int', scope, 1)} > 1" * self.chance(0.2)
        elif shape == "distinct":
            keys, values, rest = (
                [(k, self.expr(k, scope, 2)) for k in kinds if k in SCALARS],
                [],
                "",
            )
            keys = keys or [("int", "1")]
        else:
            keys, rest = [entry for entry in scope if entry[0] == "key"], ""
            is_window = shape == "windows"
            value = lambda k: (
                self.window(k, scope) if is_window and k in SCALARS else self.expr(k, scope, 3)
            )
            values = [(kind, value(kind)) for kind in kinds]
            rest += f" QUALIFY {self.window('int', scope)} {self.random.choice('=<>')} 1" * (
                is_window and self.chance(0.3)
            )
        named = [(kind, text, self.name("c")) for kind, text in keys + values]
        columns = [(kind, name) for kind, _, name in named if kind != "key"]
        columns += [("key", name) for _, _, name in named[: len(keys)]]
        items = ", ".join(f"{text} AS {name}" for _, text, name in named)
        sql = f"SELECT {'DISTINCT ' * (shape == 'distinct')}{items} FROM {source}{rest}"
        if self.chance(0.3):
            sql += f" ORDER BY {self.order(columns)} LIMIT {self.random.randint(1, 8)}"
        return sql, columns

    def query(self):
        if self.chance(0.92):
            return self.select(2)[0]
        kinds = self.random.sample(SCALARS, 2)
        sides = [self.source(1) for _ in range(2)]
        selects = [
            f"SELECT {', '.join(self.expr(k, scope, 1) for k in kinds)} FROM {source}"
            for source, scope in sides
        ]
        operator = self.random.choice(
            ["UNION ALL", "UNION DISTINCT", "INTERSECT DISTINCT", "EXCEPT DISTINCT"]
        )
        return f" {operator} ".join(selects)
