#!/usr/bin/env python3
"""Compares imprint's templates with Jinja2's: jinja.py IMPRINT

Each template must give the same text in both, or be an error in both. Jinja2 is told to print
booleans as imprint does, and to refuse an undefined name and null.
"""

# The cases are easier to read as text than as lists.
# ruff: noqa: SIM905

import itertools
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import jinja2

PARAMETERS = {
    "ports": [443, 80, 8080],
    "words": ["pear", "Apple", "fig", "apple"],
    "db": {"name": "shop", "port": 5432, "tags": ["a"], "tls": {"on": True}},
    "people": [
        {"name": "bo", "age": 30, "team": "b", "desk": {"floor": 2}},
        {"name": "Al", "age": 25, "team": "a", "desk": {"floor": 1}, "boss": True},
        {"name": "cy", "age": 30, "team": "b", "desk": {"floor": 1}},
    ],
    "nothing": None,
}

TEXTS = [
    "",
    "a",
    "-42",
    " two  words ",
    "it's a_b-c 3rd",
    "10.1.2.3",
    "x: 1\n\ny: 2\n",
    "a\tb\r\nc",
    "Éé ü",
]

OF_TEXT = """
|upper |lower |title |capitalize |trim |trim('a-') |trim(chars='a') |length |reverse |list |wordcount |string
|indent |indent(2) |indent(2,true) |indent(2,blank=true) |indent('>',true,true) |indent(width=0,first=true)
|center(8) |center(9) |center(width=-1) |replace('a','b') |replace('.','',2) |replace('1',2,count=1)
|truncate(5) |truncate(9,true,leeway=0) |truncate(9,false,'>',0) |truncate(2) |urlencode
|wordwrap(4) |wordwrap(4,false) |wordwrap(width=3,wrapstring='/') |default('x',true) |d(boolean=true)
.upper() .lower() .title() .capitalize() .swapcase() .casefold() .strip() .lstrip('-') .rstrip('\\n')
.ljust(9) .rjust(9,'.') .center(8,'*') .center(9) .ljust(3,'ab') .zfill(6) .zfill(0) .expandtabs() .expandtabs(3)
.split() .split('.') .split('.',1) .split(none,1) .split(maxsplit=0) .split(sep='.',maxsplit=2) .split('')
.rsplit() .rsplit('.',1) .rsplit(none,1) .splitlines() .splitlines(true) .partition('.') .rpartition('.')
.removeprefix('10') .removesuffix('3') .replace('.','-',1) .replace('','-') .join(['p','q'])
.find('a') .find('1',1) .rfind('.',0,-2) .index('a') .rindex('.') .count('.') .count('',1) .find('',99)
.startswith('a') .startswith(('1','-')) .startswith('4',1) .endswith('2',0,-2) .endswith('3')
.isdigit() .isdecimal() .isalpha() .isalnum() .isspace() .islower() .isupper() .istitle() .isidentifier()
[1:] [::-1] [-2:]
""".split()

FORMATS = "%s %5s %-5s| %.2s %d %03d %+d %i %x %#o %5.1f %.0f %e %g %r %%%s %s%s none %".split()
BRACES = "{} {0}{0} {:>6} {:<6}| {:*^7} {:05d} {:x} {:.2f} {:8.3f} {{{}}} {}{}".split()
BRACES += "{!r} {!s} {0!r:>8} {!s:.2} {!x} {:%} {:.1%} {:9.0%} {:*<9.0%} {:^+10.1%} {:09.0%} {:,.0%} {}{0} { }".split()
FORMATTED = ["'abc'", "7", "-1234", "2.5"]

EXPRESSIONS = """
7 % 3 ; -7 % 3 ; 7 % -3 ; 7.5 % 2 ; -1 % 2.5 ; 7 % 0 ; ports[0] % 7 % 2 ; 2 * ports[1] % 7 ; ports[1] % 7 * 2
2 ** 5 % 3 ** 2 ; (ports[0] + 1) % 7 ; 1 + 7 % 4 ; ports | length % 2 ; ports % 2 ; 7 % 2 is odd
'%s:%03d' % (db.name, 7) ; '%(name)s:%(port)d' % db ; '%(nope)s' % db ; '%s' % ports ; '%s' % (1, 2)
'%s' % 'a' ~ 'b' ; 'a' ~ '%s' % 'b' ; ('%s ' * 2) % (1, 2) ; '%(a)s' | format(a=1) ; '%d' % true
'{name}:{0}'.format(1, name='x') ; '{0[port]}'.format(db) ; '{}'.format(ports) ; '{0[nope]}'.format(db)
1 ~ 2 * 3 ~ 4 ; (1 + 2) ~ -3 ; 'a' ~ ('b' if false) ~ 'c' ; ('b' if false) | upper ; 'a' ~ ports ~ db.tags
ports | sort ; ports | sort(true) ; words | sort ; words | sort(false, true) ; words | sort(reverse=true)
words | unique | list ; words | unique(true) | list ; words | min ; words | max(true) ; ports | sum(start=1)
people | sort(attribute='age,name') | join(',', 'name') ; people | sum('age') ; people | map(attribute='desk.floor') | list
people | max(attribute='age') | length ; people | unique(attribute='team') | join(attribute='name')
people | groupby('team') | map(attribute='grouper') | list ; people | groupby('x', 'no') | length
people | selectattr('age', 'eq', 30) | map(attribute='name') | join ; people | selectattr('boss', 'defined') | list | length
people | map(attribute='boss') | select('defined') | list | length ; people | map(attribute='x', default=1) | list
people | map(attribute='x') | map('default', 2) | list ; [[2, 'a'], [1, 'b']] | sort(attribute=0) | join(attribute=1)
people | map(attribute='boss') | join ; people | sum('x') ; people | sort(attribute='boss') | length
people | selectattr('boss') | list ; people | rejectattr('boss', 'eq', 1) | list ; people | groupby('boss') | length
people | join(',', 'boss') ; people | min(attribute='boss') ; people | unique(attribute='boss') | list
{'b': 1, 'a': 2} | dictsort ; {'b': 1, 'a': 2} | dictsort(false, 'value', true) ; {'a': 1} | items | list ; {'a': 1} | urlencode
ports | batch(2) | list ; ports | batch(2, fill_with=0) | list ; ports | slice(2, 0) | list ; ports | first ; ports | last
ports | select('odd') | list ; ports | reject('gt', 100) | list ; words | map('upper') | list ; [missing, 1] | select('defined') | list
ports.index(80) ; ports.index(1) ; ports.count(80) ; ports.copy() ; db.get('x', 1) ; db.keys() | list ; (1,) ; ()
' 42 ' | int ; '4.7' | int ; 'x' | int(3) ; 'ff' | int(base=16) ; '2.5' | float ; 2.5 | round ; 2.55 | round(1, 'floor') ; -3 | abs
1 | filesizeformat ; 999 | filesizeformat ; 1500000 | filesizeformat ; '2048' | filesizeformat(true)
db.nope | default(1) ; db['nope'] is defined ; missing | default(missing) ; 1 | default(missing) ; nothing | default('x', true)
'{:,}'.format(1234567) ; '%s' % missing ; '%d' | format(missing) ; '{}'.format(missing)
nothing | list ; nothing | sort ; nothing | sum ; [1, 'a'] | sort ; [1, nothing] | max ; missing is even ; 1 is eq missing
'a' is sequence ; db is sequence ; nothing is iterable ; 1 < 2 < 3 ; 3 > 2 >= 3 ; 1 < 2 == 2 ; not 1 > 2 ; -(1 + 2) * 2 < -5
(1, 2) < (1, 3) ; [1] + [2] <= [1] ; (1 if false else 3) > 2 ; (1 < 2) < 2 ; 'a' ~ 1 < 'a2' ; 80 not in ports ; 7 % 4>db.port
'%*d' % (5, 7) ; '%*d|' % (-5, 7) ; '%-*s|' % (4, 'a') ; '%0*.*f' % (8, 2, 2.5) ; '%*d' % ('a', 7) ; '%*d' % 5 ; '%.*s' | format(-1, 'ab')
1e16 ; 1e15 ; 1e-7 ; 0.0001 ; -1.5e300 ; [1e16] ; 1e16 ~ '' ; 1e-7 | string ; [1e-7] | join ; '%s' % 1e16 ; '{} {!r}'.format(1e16, 1e-7)
'inf' | int(3) ; 'nan' | int(default=3) ; '1e3' | int ; 'inf' | int(base=36) ; '{!r}'.format(missing) ; '{!r}'.format(words)
nothing[1:] ; db.get('x')[1:] ; (nothing or ports)[1:][:1] ; 80 is in ports[1:] ; ports[1:] < ports[:1] ; db.name[1:].upper()
missing ; db.nope ; missing.a ; nothing ; db.get('x') ; missing | upper ; missing | tojson ; [missing] | tojson ; missing | indent
{'a': [db.nope]} | tojson ; [1, missing] | join ; missing | length ; missing ~ 'a' ; 'a' | replace('a', missing) ; missing.upper()
"""

STATEMENTS = [
    "{% set l = [3, 1] %}{% for i in [1, 2] %}{% do l.CALL %}{% endfor %}{{ l }}",
    "{% set l = ports | list %}{% set _ = l.CALL %}{{ l }} {{ ports }}",
    "{% set l = ports + [1] %}{% set other = l %}{% do other.CALL %}{{ l }}",
    "{% do ports.CALL %}{{ ports }} {{ ports | length }} {{ ports[-1:] }}",
    "{% set n = namespace(l=ports[1:]) %}{% do n.l.CALL %}{{ n.l }}",
    "{% macro f(l) %}{% do l.CALL %}{% endmacro %}{% set m = {'k': [1, 80]} %}{{ f(m.k) }}{{ m }}",
    "{% for i in [1, 2] %}{% set l = [1] %}{% do l.CALL %}{{ l }}{% endfor %}",
]
LIST_CALLS = """append(5) append([5]) extend((6,7)) insert(0,9) insert(-1,9) insert(99,9) pop() pop(0) pop(9)
remove(1) remove(80) clear() reverse() sort() sort(reverse=true) append()""".split()

MAP_STATEMENTS = [
    "{% set m = {'name': 1} %}{{ m.CALL | default('-', true) }} {{ m }}",
    "{% set m = dict(port=2) %}{% for i in [1, 2] %}{% do m.CALL %}{% endfor %}{{ m }}",
    "{% do db.pop('tls') %}{% set m = db %}{% do m.CALL %}{{ db }}",
    "{% set m = db.copy() %}{% do m.CALL %}{{ m | length }} {{ db | length }}",
]
MAP_CALLS = """update({'b':2}) update(name=3) update([('c',4)],d=5) setdefault('name',6) setdefault('z',[]).append(1)
pop('name') pop('z',0) popitem() clear()""".split()

ORDERED = ["1", "2.5", "true", "'1'", "'a'", "ports", "nothing", "missing"]

WHOLE = [
    "{% for i in nothing %}{% endfor %}",
    "{% for i in ports %}{% if i < 99 %}{% continue %}{% endif %}{% with j = i %}{{ j }}{% endwith %}{% break %}{% endfor %}",
    "{% for i in ports %}{{ loop.cycle('a', 'b') }}{{ loop.cycle(*words) }}{{ loop.index % 2 }}{% endfor %}",
    "{% for i in ports %}{{ loop.cycle() }}{% endfor %}",
    "{% for i in ports %}{{ loop.cycle(*[]) }}{% endfor %}",
    "{% set a, b = 1, [2] %}{% set c=(a)-%} {{ a }}{{ b }}{{c}}",
    "{% set pair = (ports | list, 'x') %}{{ '%s %s' % pair }}",
    "{% set g = people | groupby('team') | first %}{{ g.grouper }}{{ g.list | length }}",
    "{% for team, all in people | groupby('team') %}{{ team }}{{ all | length }}{% endfor %}",
    "{% set n = namespace(all=[]) %}{% for i in range(300) %}{% set n.all = n.all + [i] %}{% endfor %}{{ n.all | sum }}",
    "{% filter indent(2, true) %}a\nb\n{% endfilter %}c",
    "{% set text | upper %}a{{ 1 ~ 2 }}{% endset %}{{ text }}",
    "{% macro m(a=[1]) %}{{ a }}{{ caller() }}{% endmacro %}{% call m() %}{{ 5 % 3 }}{% endcall %}",
    "{{ 80 is in [80] }} {{ 1 in[1] }} {{ {'a': {'b': 1}}['a'].b }} {{ [1, 2][1] | default(0) }}",
    "{% raw %}{{ a ~ [b] % c }}{% endraw %} 50% {# {{ [ #}",
    "{% autoescape true %}{{ db.name ~ '<' ~ ('>' | safe) }}{{ ['<', '>' | safe] | join('&') }}{% endautoescape %}",
]

MACROS = [
    "{% macro m(a, b=1) %}{{ b }}{% endmacro %}{{ m(CALL) }}",
    "{% macro m(a, b=[1], c=2) -%} {{ a is defined }}{{ b | default('-') }}{{ c }} {%- endmacro -%} {{ m(CALL) }}",
    "{% macro m(a, b=2) %}{{ b }}{{ m(1, b - 1) if b }}{% endmacro %}{{ m(CALL) }}",
]
MACRO_CALLS = ["0", "0, 3", "0, missing", "0, b=db.nope", "missing", "a=missing"]

# Jinja2 makes text of these, and imprint must refuse them.
MISTAKES = [
    *("{{ " + it + " | int }}" for it in ["'inf'", "'-inf'", "'nan'", "'1e99'", "'inf' | float"]),
    "{{ ports | join(nothing) }}",
    "{% macro m() %}{% endmacro %}{{ m }}",
    "{% macro m(a=1) %}{% endmacro %}{{ 'a' ~ m }}",
    "{% macro m() %}{{ caller }}{% endmacro %}{% call m() %}{% endcall %}",
]


def templates() -> list[str]:
    expressions = [
        json.dumps(text, ensure_ascii=False) + call for text in TEXTS for call in OF_TEXT
    ]
    for pattern, value in itertools.product(FORMATS, FORMATTED):
        expressions += [f"'{pattern}' % {value}", f"'{pattern}' | format({value})"]
    expressions += [f"'{pattern}'.format({value})" for pattern in BRACES for value in FORMATTED]
    expressions += [
        it.strip() for line in EXPRESSIONS.strip().splitlines() for it in line.split(" ; ")
    ]
    expressions += [
        f"{a} {op} {b}" for a, op, b in itertools.product(ORDERED, ["<", ">=", "is gt"], ORDERED)
    ]
    seeded = random.Random(1)
    for _ in range(400):
        text = "".join(
            seeded.choices(["a", "bc", "def", "1", " ", " ", "  ", "-", "--", ",", "\n"], k=24)
        )
        flags = ", ".join(seeded.choices(["true", "true", "false"], k=2)).replace(",", ", none,")
        expressions.append(f"{json.dumps(text)} | wordwrap({seeded.randint(1, 12)}, {flags})")
    return [
        *("{{ " + expression + " }}" for expression in expressions),
        *(statement.replace("CALL", call) for statement in STATEMENTS for call in LIST_CALLS),
        *(statement.replace("CALL", call) for statement in MAP_STATEMENTS for call in MAP_CALLS),
        *(macro.replace("CALL", call) for macro in MACROS for call in MACRO_CALLS),
        *WHOLE,
        *MISTAKES,
    ]


def printed(value: object) -> object:
    if value is None:
        raise ValueError("null is printed")
    return str(value).lower() if isinstance(value, bool) else value


def by_jinja(template: str) -> str | None:
    if template in MISTAKES:
        return None
    engine = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        finalize=printed,
        extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
    )
    try:
        text = engine.from_string(template).render(json.loads(json.dumps(PARAMETERS)))
    except Exception:  # noqa: BLE001
        return None
    # Even a strict Jinja2 prints an undefined value within a list, or for `%r`.
    return None if "Undefined" in text else text


def by_imprint(imprint: str, sources: list[str]) -> list[str | None]:
    """Removes the templates that `check` refuses, and renders the rest."""
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch, "site")
        root = site / "hosts/h/root"
        root.mkdir(parents=True)
        (site / "imprint.yml").write_text("name: test")
        (site / "hosts/h/init.yml").write_text(json.dumps({"parameters": PARAMETERS}))
        for number, template in enumerate(sources):
            (root / f"{number}.j2").write_text(template)
        command = [imprint, "-C", site, "check", "--json"]
        while (check := subprocess.run(command, capture_output=True, check=False)).returncode:
            for name in {problem["file"] for problem in json.loads(check.stdout)["problems"]}:
                (site / name).unlink()
        out = Path(scratch, "out")
        subprocess.run(
            [imprint, "-C", site, "render", "h", out], check=True, stdout=subprocess.DEVNULL
        )
        files = [out / str(number) for number in range(len(sources))]
        return [file.read_bytes().decode() if file.exists() else None for file in files]


def main() -> int:
    sources = templates()
    results = zip(sources, map(by_jinja, sources), by_imprint(sys.argv[1], sources), strict=True)
    differences = [(template, theirs, ours) for template, theirs, ours in results if theirs != ours]
    for template, theirs, ours in differences:
        print(f"{template}\n  Jinja2 {theirs!r}, imprint {ours!r}")
    print(f"{len(sources)} templates, {len(differences)} differ from Jinja2 {jinja2.__version__}")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
