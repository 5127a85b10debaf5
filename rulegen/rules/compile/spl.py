"""SPL. What `search` gets exactly right stays there, where the index helps; the rest is decided in `where`."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from sigma.backends.splunk import SplunkBackend
from sigma.conditions import ConditionNOT

from rulegen.core.conditions import (
    PLACEHOLDERS,
    And,
    Compare,
    Condition,
    Exists,
    FieldRef,
    InNetwork,
    Keyword,
    Like,
    OneOf,
    Or,
    Regex,
    Sum,
    Test,
    Value,
    Wildcard,
    all_of,
    any_of,
    field_tests,
    fields_of,
    replace_tests,
    sum_in,
)
from rulegen.core.domain_names import UNUSUAL_PAIR, domain_pattern
from rulegen.core.features import Derived
from rulegen.core.names import POINTS_FIELD
from rulegen.core.text_tests import TRUTH
from rulegen.rules.compile import spl_correlations
from rulegen.rules.compile.base import TreeBackend, joined, plain_decimal
from rulegen.rules.compile.cim import DataModel
from rulegen.rules.match.nested_fields import known_objects
from rulegen.rules.rule import Correlation, Rule

_RESERVED = {"and", "or", "not", "xor", "in", "like", "as", "by", "true", "false", "null"}
_SEARCH_MODIFIERS = {"earliest", "latest", "_index_earliest", "_index_latest", "savedsearch", "timeformat"}
# `search` cannot escape a star, saved searches replace $token$, and backticks call a macro.
_ACTIVE = "*$`"
_LOOKS_LIKE_NETWORK = re.compile(r"[0-9a-fA-F:.]+/[0-9]+")
_REGEX_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_PADDED_WHOLE_NUMBER = r"^(-?\d+)\.0+\z"
SUMMARISED = "rulegen_events"  # how many events a row of a summary stands for
_UNKNOWN = '"unknown"'  # what data models put for a missing value. Without one, `tstats` drops the event
_INDEXED = ("index", "host", "source", "sourcetype")
_FIRST_EXPONENT = 100_000  # R writes it as 1e+05


def _is_inert(text: str) -> bool:
    return text.isprintable() and not set(text) & set(_ACTIVE)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _spellings(values: Sequence[Value]) -> list[Value]:
    """Splunk has no booleans, so true is also T and 1, as in the backtest."""
    result: list[Value] = []
    for value in values:
        truth = TRUTH.get(str(value).lower())
        result += [value] if truth is None else [str(truth).lower(), str(truth)[0]]
        result += [int(value)] if isinstance(value, bool) else []
    return list(dict.fromkeys(result))


def _any_item(check: str) -> str:
    """True or false, for a field with no value, one or several."""
    return f"isnotnull(mvfilter({check}))"


class _Spl(TreeBackend, SplunkBackend):
    language = "SPL"
    bare_field: ClassVar[re.Pattern[str]]

    def escape_and_quote_field(self, field_name: str) -> str:
        if not _is_inert(field_name) or set(field_name) & set("\"'\\"):
            raise self.refusal(f"the field name {field_name!r}", "Give the field a plain alias in Splunk.")
        bare = self.bare_field.fullmatch(field_name) and field_name.lower() not in _RESERVED
        return field_name if bare else f"{self.field_quote}{field_name}{self.field_quote}"

    def compare_precedence(self, outer: Any, inner: Any) -> bool:
        return isinstance(inner, ConditionNOT) or super().compare_precedence(outer, inner)


class SplBackend(_Spl):
    bare_field = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
    model: DataModel | None = None  # whose summaries to search, in place of the events
    carried: Sequence[str] = ("dest",)  # what rows of a summary show beside the rule's fields

    def query(self, rule: Rule) -> str:
        search, assignments, checks = self._stages(rule)
        if self.model:
            search = f"{self._summary(rule, self.model)} | search {search}"
        return " | ".join([search, *assignments, *([f"where {' AND '.join(checks)}"] if checks else [])])

    def _index_terms(self) -> list[str]:
        return [self.expression(OneOf("index", tuple(self.indices)))] if self.indices else []

    def _summary(self, rule: Rule, model: DataModel) -> str:
        """A row for each second and set of values, under the events' own names. `tstats` only narrows them down."""

        def inside(name: str) -> str:
            return name if name in _INDEXED else f"{model.dataset}.{name}"

        terms, names = (
            self._index_terms(),
            [name for name in dict.fromkeys([*rule.fields, *self.carried]) if name != "_time"],
        )
        if odd := [name for name in names if not WhereBackend.bare_field.fullmatch(name)]:
            raise self.refusal(f"the field {odd[0]!r} in a data model", "Map it to one of the model's fields.")
        for part in rule.condition.parts if isinstance(rule.condition, And) else [rule.condition]:
            wider = _searchable_superset(part, {computed.name for computed in rule.derived})
            if wider and _is_positive(wider):
                terms.append(self.term(replace_tests(wider, lambda test: replace(test, field=inside(test.field)))))  # type: ignore[arg-type, union-attr]
        own = [name for name in names if name not in _INDEXED]
        return " ".join(
            [
                f"| tstats summariesonly=false fillnull_value={_UNKNOWN} count as {SUMMARISED}",
                f"from datamodel={model.name}",
                *(["where", *terms] if terms else []),
                f"by _time span=1s {' '.join(map(inside, names))}",
                f"| rename {', '.join(f'{inside(name)} as {name}' for name in own)}",
                f"| eval {', '.join(f'{name}=nullif({name}, {_UNKNOWN})' for name in own)}",
            ]
        )

    def marking(self, rule: Rule) -> tuple[list[str], str]:
        """The query's own text as commands and a test for `eval`, so that one search can try many rules."""
        search, assignments, checks = self._stages(rule)
        return assignments, " AND ".join([f"searchmatch({_quoted(search)})"] * (search != "*") + checks)

    def _stages(self, rule: Rule) -> tuple[str, list[str], list[str]]:
        """The search, the commands that compute fields, and the terms of `where`."""
        objects = known_objects(rule)  # Splunk extracts only the values inside them
        elsewhere = {computed.name for computed in rule.derived} | _SEARCH_MODIFIERS | set(objects)
        where = WhereBackend()
        terms = [] if self.model else self._index_terms()
        checks = []
        for part in rule.condition.parts if isinstance(rule.condition, And) else [rule.condition]:
            if wider := _searchable_superset(part, elsewhere):
                terms.append(self.term(wider))
            if isinstance(part, Sum):
                checks.append(f"{POINTS_FIELD}>={part.threshold}")
            elif not _search_is_exact(part, elsewhere):
                checks.append(where.term(part))
        for field in rule.fields:
            if not self.bare_field.fullmatch(field):
                self.warnings.append(f"Splunk often renames a field such as {field!r}. Check its name in your index.")
        assignments = [f'eval {name}=coalesce({name}, spath(_raw, "{name}"))' for name in objects]
        assignments += [*map(where.assignment, rule.derived), *where.summing(rule.condition)[0]]
        return " ".join(terms) or "*", assignments, list(dict.fromkeys(checks))

    def correlated_events(self, correlation: Correlation) -> str:
        return spl_correlations.correlated_events(self, WhereBackend(), correlation)

    def correlation_query(self, correlation: Correlation) -> str:
        return spl_correlations.correlation_query(self, WhereBackend(), correlation)

    def convert_test(self, test: Test) -> str:
        if isinstance(test, Keyword):
            return self._pattern(test.test)
        field = self.escape_and_quote_field(test.field)
        if isinstance(test, OneOf):
            values = [_quoted(str(one)) for one in _spellings(test.values)]
            return f"{field}={values[0]}" if len(values) == 1 else f"{field} IN ({', '.join(values)})"
        return f"{field}={_quoted(test.network) if isinstance(test, InNetwork) else self._pattern(test)}"

    def _pattern(self, test: Test) -> str:
        assert isinstance(test, Like)
        return _quoted("".join(part if isinstance(part, str) else "*" for part in test.pattern))


def _is_positive(condition: Condition) -> bool:
    """Whether only a value that is there can pass, and in a way that `tstats` can test."""
    if isinstance(condition, And | Or):
        return all(map(_is_positive, condition.parts))
    return isinstance(condition, OneOf | Like)


def _search_is_exact(condition: Condition, elsewhere: Collection[str]) -> bool:
    def exact(test: Test) -> bool:
        match test:
            case OneOf(values=values):
                # `=` compares text, so 6667 would miss 6667.0.
                return all(
                    isinstance(one, str) and one and _is_inert(one) and not _LOOKS_LIKE_NETWORK.fullmatch(one)
                    for one in values
                )
            case Like(pattern=pattern, cased=False):
                # Splunk's manual warns that a star inside a value gives inconsistent results.
                inert = all(_is_inert(part) if isinstance(part, str) else part is Wildcard.ANY for part in pattern)
                return inert and Wildcard.ANY not in pattern[1:-1]
            case Keyword(inner):
                return exact(inner)
        return isinstance(test, Exists | InNetwork)

    if sum_in(condition):
        return False
    return all(map(exact, field_tests(condition))) and not any(name in elsewhere for name in fields_of(condition))


def _searchable_superset(condition: Condition, elsewhere: Collection[str]) -> Condition | None:
    """A search that finds at least the events that the condition hits, or None if that takes all events."""
    if _search_is_exact(condition, elsewhere):
        return condition
    match condition:
        case And(parts) | Or(parts):
            wider = [found for part in parts if (found := _searchable_superset(part, elsewhere))]
            if isinstance(condition, And):
                return all_of(wider) if wider else None
            return any_of(wider) if len(wider) == len(parts) else None
        case Sum(parts, points, threshold) if threshold > 0:
            raising = (part for part, worth in zip(parts, points, strict=True) if worth > 0)
            return _searchable_superset(any_of(raising), elsewhere)
        case Compare(field) if field not in elsewhere:
            return condition
        case OneOf(field, values) if field not in elsewhere:
            each = [_value_superset(field, value) for value in _spellings(values)]
            return any_of(filter(None, each)) if all(each) else None
        case Like(field, pattern) if field not in elsewhere:
            words = [
                word for part in pattern if isinstance(part, str) for word in re.findall(r"[\w.\\ -]+", part, re.ASCII)
            ]
            return Like(field, (Wildcard.ANY, max(words, key=len), Wildcard.ANY)) if words else None
    return None


def _value_superset(field: str, value: Value) -> Condition | None:
    if isinstance(value, str):
        plain = OneOf(field, (value,))
        return plain if _search_is_exact(plain, ()) else _searchable_superset(Like(field, (value,), True), ())
    if value % 1 or not 0 < value < _FIRST_EXPONENT:
        return None  # it has too many spellings, or they begin like most words in the index
    digits = str(int(value))
    scientific = [f"{digits[0]}.{digits[1:].rstrip('0')}*"] * (len(digits) > 1)
    # `search` takes these stars as wildcards: 6667.0, 6.667e+03, 06667 and 0x1a0b.
    return OneOf(field, (f"{digits}*", *scientific, f"0*{digits}", f"0x*{int(value):x}"))


class WhereBackend(_Spl):
    """Every term is true or false, never null, so that NOT keeps the events that lack the field."""

    bare_field = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
    field_quote = "'"
    and_token = "AND"
    compare_op_expression = _any_item("tonumber({field}){operator}{value}")
    field_exists_expression = "isnotnull({field})"

    def query(self, rule: Rule) -> str:
        return self.expression(rule.condition)

    def total(self, condition: Sum) -> str:
        signals = zip(condition.parts, condition.points, strict=True)
        return "+".join(f"if({self.expression(part)}, {points}, 0)" for part, points in signals)

    def assignment(self, computed: Derived) -> str:
        if computed.reads_name:
            return self._of_name(computed)
        inputs = [self.escape_and_quote_field(field) for field in (computed.left, computed.right)]
        guards = [f"isnum({name})" for name in inputs] + ([f"{inputs[1]}!=0"] if computed.kind == "ratio" else [])
        value = ("/" if computed.kind == "ratio" else "-").join(self.operands(computed))
        return f"eval {self.target(computed.name)}=if({' AND '.join(guards)}, exact({value}), null())"

    def _of_name(self, computed: Derived) -> str:
        field, name = self.escape_and_quote_field(computed.left), self.escape_and_quote_field(computed.name)
        unset = " OR ".join(f"{name}={_quoted(text)}" for text in PLACEHOLDERS)
        steps = [
            rf'if(mvcount({field})=1, replace(lower({field}), "[.]\\z", ""), null())',
            f"if({unset}, null(), {name})",
        ]
        steps += {
            "length": [f"len({name})"],
            "longest_label": [f'split({name}, ".")', f"max(mvmap({name}, len({name})))"],
            "randomness": [f'len({name})-len(replace({name}, {_quoted(UNUSUAL_PAIR)}, ""))'],
            "domain": [rf'replace({name}, {_quoted(domain_pattern(computed.suffixes))}, "\\1")'],
        }[computed.kind]
        return f"eval {', '.join(f'{self.target(computed.name)}={step}' for step in steps)}"

    def key(self, field: str) -> str:
        """What a correlation groups and counts by: each item in lower case, with 80.0 as 80."""
        name = self.escape_and_quote_field(field)
        return rf'mvmap({name}, replace(lower({name}), {_quoted(_PADDED_WHOLE_NUMBER)}, "\\1"))'

    def target(self, name: str) -> str:
        """The name on the left of `eval` takes double quotes, unlike a name in the expression."""
        return name if self.escape_and_quote_field(name) == name else _quoted(name)

    def convert_test(self, test: Test) -> str:
        if isinstance(test, Keyword):
            return f"match(_raw, {_quoted(self._regex(test.test))})"
        field = self.escape_and_quote_field(test.field)
        if isinstance(test, OneOf):
            return self._one_of(field, _spellings(test.values))
        if isinstance(test, InNetwork):
            return _any_item(f"cidrmatch({_quoted(test.network)}, {field})")
        guards = [f"isnotnull({field})"]
        if isinstance(test, FieldRef):
            if test.relation != "equals":
                raise self.refusal(f"`{test.field}|fieldref|{test.relation}` safely", "Compare whole values.")
            other = self.escape_and_quote_field(test.other)
            guards.append(f"isnotnull({other})")
            check = f"({field}={other} OR lower({field})=lower({other}))"
        else:
            check = f"match({field}, {_quoted(self._regex(test))})"
        return joined([*guards, check], "AND")

    def convert_unset(self, field: str) -> str:
        name = self.escape_and_quote_field(field)
        return joined([f"isnull({name})", *(f"{name}={_quoted(text)}" for text in PLACEHOLDERS)], "OR")

    def _one_of(self, field: str, values: Sequence[Value]) -> str:
        terms = []
        if texts := [self._equals(field, value) for value in values if isinstance(value, str)]:
            terms.append(joined([f"isnotnull({field})", joined(texts, "OR")], "AND"))
        if numbers := [value for value in values if not isinstance(value, str)]:
            checks = [f"tonumber({field})={plain_decimal(number)}" for number in numbers]
            if masks := "|".join(f"{int(number):x}" for number in numbers if 0 <= number < 2**64 and not number % 1):
                hexadecimal = rf"(?i)^0x0*({masks})\z"
                checks.append(f"match({field}, {_quoted(hexadecimal)})")
            terms.append(_any_item(" OR ".join(checks)))
        return joined(terms, "OR")

    def _equals(self, field: str, value: str) -> str:
        if _is_inert(value):
            return f"lower({field})={_quoted(value.lower())}"
        return f"match({field}, {_quoted(self._regex(Like('', (value,))))})"

    def _regex(self, test: Test) -> str:
        """PCRE, with no character in it that Splunk would act on before the search runs."""
        if isinstance(test, Like):
            parts = (
                re.escape(part) if isinstance(part, str) else part.value.replace("*", ".*").replace("?", ".")
                for part in test.pattern
            )
            return self._regex(Regex("", rf"\A{''.join(parts)}\z", "s" if test.cased else "is"))
        assert isinstance(test, Regex)
        flags = "".join(re.findall(r"\(\?([a-zA-Z]+)[):]", test.with_flags))
        if "x" in flags:
            raise self.refusal("a verbose regular expression on one line", "Write it without (?x).")
        end = r"(?=\n|\z)" if "m" in flags else r"(?=\n?\z)"
        tokens = _REGEX_TOKEN.findall(test.with_flags)
        return "".join(end if token == "$" else re.sub(r"(?s)\\?(.)", _as_code, token) for token in tokens)


def _as_code(match: re.Match[str]) -> str:
    character = match[1]
    return match[0] if character == "*" or _is_inert(character) else f"\\x{{{ord(character):x}}}"
