"""Stores what transformers makes of chat templates, as JSON Lines.

With no arguments it uses the templates below, which do what those of the known families do, and writes the
tests' file. `chat_templates.py OUT TEMPLATE...` does the same for other files of Jinja.
"""

import json
import sys
from pathlib import Path

from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

STORED = Path(__file__).parents[1] / "tests/models/language/stored/templates.jsonl"

TEMPLATES = [
    # Blocks on lines of their own, a date, and a system message that is taken off the list.
    """{{- bos_token }}
{% set year = strftime_now('%Y') | length if strftime_now is defined else 0 %}
{% if messages[0]['role'] == 'system' %}
    {% set system, messages = messages[0]['content'] | trim, messages[1:] %}
{% endif %}
  {# Nothing of this line is left. #}
{{ year }} {{ system | default('none') }} {{ tools is none }} {{ tools is iterable }} {{ nothing }}{{ none }}
{% for turn in messages %}
    {% generation %}
[{{ turn.role | capitalize }}] {{ turn.content | trim + eos_token }}
    {%- endgeneration %}
{% endfor %}
""",
    # Roles that must alternate.
    """{% for turn in messages %}{% if (turn['role'] == 'user') != (loop.index0 % 2 == 0) %}
{{ raise_exception('Roles must alternate') }}{% endif %}
{{ 'model' if turn.role == 'assistant' else turn.role }}\\n{{ turn.content is sequence }}\
{{ turn.content }}{% endfor %}""",
    # Python's methods, a namespace, and reasoning that is left out of earlier replies.
    """{%- set found = namespace(last=-1) %}
{%- for turn in messages[::-1] %}
    {%- if turn.role != 'user' or turn.content.startswith(('<a>', '<b>')) %}{% continue %}{% endif %}
    {%- set found.last = messages | length - loop.index %}{% break %}
{%- endfor %}
{%- for turn in messages %}
    {{- turn.get('name', turn.role) ~ '\\n' ~ turn.content.split('</think>')[-1].lstrip('\\n') }}
    {{- '!' if loop.index0 == found.last else loop.nextitem is defined }}
{%- endfor %}
{%- if add_generation_prompt and enable_thinking is false %}{{ '<think>\\n\\n</think>' }}{% endif %}""",
    # Macros, JSON and the printing of values.
    """{% macro show(turn, indent=none) %}{{ turn | tojson(indent=indent) }}{% endmacro %}
{% for turn in messages | selectattr('role', 'ne', 'system') %}\
{{ show(turn) }}{{ show(turn, indent=2) }}{% endfor %}
{{ messages | map(attribute='role') | list }} {{ {'b': 1.0, 'a': [true, none]} }} {{ 7 // 2 }} {{ 7 / 2 }}""",
]

CONVERSATIONS = [
    [("user", "Hi")],
    [("system", " Be brief. "), ("user", "Is 1 < 2 && 'é' > \"\\u003c\"? {{ 7 * 7 }}\n")],
    [("user", "你好"), ("assistant", "<think>\nHm.\n</think>\n\nHello."), ("user", " More\r\n🙂 ")],
    [("user", "One"), ("user", "")],
]


def outcome(template: str, turns: list[tuple[str, str]]) -> dict[str, object]:
    messages = [{"role": role, "content": content} for role, content in turns]
    variables = {"bos_token": "<s>", "eos_token": "</s>", "enable_thinking": False}
    try:
        texts, _ = render_jinja_template(
            [messages], chat_template=template, add_generation_prompt=True, **variables
        )
    except TemplateError as error:
        return {"messages": messages, "error": str(error)}
    return {"messages": messages, "text": texts[0]}


def main() -> None:
    out = Path(sys.argv[1]) if sys.argv[1:] else STORED
    templates = [Path(name).read_text() for name in sys.argv[2:]] or TEMPLATES
    cases = [
        {"template": one, "outcomes": [outcome(one, turns) for turns in CONVERSATIONS]} for one in templates
    ]
    out.write_text("".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases))


if __name__ == "__main__":
    main()
