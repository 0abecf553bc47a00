{# Type look-ups for the monitoring nodes. monitoring/reading.py does the same in Python, for a backtest. #}

{# What the plan holds to judge `output` by. #}
{% macro insitu_target(plan, output) %}
    {% set targets = plan.monitoring.targets %}
    {% if plan.version and output not in targets %}
        {% do insitu_fail(plan.settings.name ~ " has no prediction called '" ~ output ~ "' to compare outcomes with. "
            ~ ('Set `monitor.labels.output` to one of: ' ~ targets | join(', ') ~ '.' if targets
                else 'It is neither a classifier nor a regressor, so remove `monitor.labels`.')) %}
    {% endif %}
    {{ return(targets[output if plan.version else 'prediction']) }}
{% endmacro %}

{# The slices of the inputs that drift counts apart. A plan from before there were slices counts all at once. #}
{% macro insitu_slices(plan) %}
    {{ return(plan.monitoring.get('slices') or [{'program': 'input_cells', 'start': 0, 'end': plan.inputs | length}]) }}
{% endmacro %}

{# A table that can take an alias, though --empty and --sample give it one. Each `*` of a wide table is slow to plan. #}
{% macro insitu_aliasable(table) %}
    {% set relation = table.relation ~ '' %}
    {{ return('(SELECT * FROM ' ~ relation ~ ')' if relation.startswith('(') else relation) }}
{% endmacro %}

{# A column by one of the plan's readers. The SQL `otherwise` stands in for a column that is not there. #}
{% macro insitu_monitored(plan, table, name, reader, otherwise=none) %}
    {% set needs = '`time` under `monitor` needs a date or a timestamp. Add one there, and name it instead.' %}
    {{ return(otherwise if otherwise and not insitu_find(table, name) else insitu_read(table, name, plan.monitoring.readers.get(reader), needs)) }}
{% endmacro %}

{# A key column as text that equals that of the same key in the `other` table. #}
{% macro insitu_match(plan, table, name, other) %}
    {% set is_time = (insitu_find(other, name) or {'family': none}).family in ['date', 'timestamp', 'instant'] %}
    {{ return(insitu_monitored(plan, table, name, 'time_key' if is_time else 'key')) }}
{% endmacro %}

{# A select list of `answer`, `score_1`, `score_2`... Those that the table lacks are NULL. #}
{% macro insitu_answers(target, table) %}
    {% set columns = [] %}
    {% for answer in target.answers %}
        {% set names = answer.names | select('in', table.by_name) | list %}
        {% do columns.append((insitu_read(table, names[0], answer.reader) if names else answer.nothing) ~ ' AS ' ~ answer.alias) %}
    {% endfor %}
    {{ return(columns | join(', ')) }}
{% endmacro %}

{# The rows that this node has recorded. Before its first build, no rows of a relation that is `like` it. #}
{% macro insitu_earlier(like) %}
    {{ return(this if is_incremental() else '(SELECT * FROM ' ~ like ~ ' WHERE 1 = 0) AS insitu_nothing') }}
{% endmacro %}

{# The plan, giving reasons where it gave scores. The last alias of that program is the digest of its settings. #}
{% macro insitu_with_reasons(plan, digest) %}
    {% set program, name = plan.programs.get('reasons') or insitu_placeholder().programs.reasons, plan.settings.name %}
    {% if plan.version and insitu_running() and (program.outputs[-1].alias != digest or 'reasons' not in plan.programs) %}
        {% do insitu_fail('version ' ~ plan.version ~ ' of ' ~ name ~ ' was stored with other `reasons` than insitu.yml has now. Run `insitu recompile ' ~ name ~ '` to compile it again with them.') %}
    {% endif %}
    {{ return(dict(plan, programs={'score': program})) }}
{% endmacro %}
