{# dbt's runner for a plan. insitu's Python runner writes the same SQL, in sql/scoring.py. #}

{# A model's input. Once this invocation has built `checked` from it, the rows come from there. #}
{% macro insitu_model_input(name, relation, checked) %}
    {% set table, flagged = insitu_table(relation, true), execute and insitu_seen(name).get('checked') %}
    {{ return(dict(table, relation=checked, flagged=flagged) if flagged else table) }}
{% endmacro %}

{# A hook that tells this invocation's later nodes whether `some` or `none` of this node's rows meet a condition. #}
{% macro insitu_report_rows(name, node, condition) %}
    {% set sql = 'SELECT 1 AS one FROM ' ~ this ~ ' WHERE ' ~ condition ~ ' LIMIT 1' %}
    {% if insitu_running() %}{% do insitu_seen(name).update({node: 'some' if run_query(sql).rows else 'none'}) %}{% endif %}
    {{ return('') }}
{% endmacro %}

{# The guards that have one of these actions, in the order of the actions. None is needed where no row was flagged. #}
{% macro insitu_guards(plan, table, actions=['block', 'reject']) %}
    {% set found = [] %}
    {% for action in actions if table.get('flagged') != 'none' %}
        {% for guard in plan.guards if plan.settings.column_actions.get(guard.input | lower, plan.settings.actions)[guard.rule] == action
            and (not guard.family or guard.family == (insitu_find(table, guard.input) or {}).family) %}{% do found.append(guard) %}{% endfor %}
    {% endfor %}
    {{ return(found) }}
{% endmacro %}

{# A select list that reads `inputs`, after the SQL in `columns`. #}
{% macro insitu_inputs(plan, table, inputs, columns) %}
    {% set columns = columns + [] %}
    {% for input in inputs %}
        {% set needs = 'the model was trained on ' ~ input.kind ~ ('' if input.kind == 'text' else 's') ~ ' there. Convert it as it was converted for training.' %}
        {% do columns.append(('' if table.get('flagged') else insitu_read(table, input.name, plan.readers[input.reader], needs) ~ ' AS ') ~ input.alias) %}
        {% set unparsed = plan.readers.get('unparsed ' ~ input.reader, {}) %}
        {% if (insitu_find(table, input.name) or {'family': 'unknown'}).family in unparsed %}
            {% do columns.append(('' if table.get('flagged') else insitu_read(table, input.name, unparsed) ~ ' AS ') ~ 'text_' ~ input.alias) %}
        {% endif %}
    {% endfor %}
    {{ return((columns or ['1 AS one']) | join(',\n      ')) }}
{% endmacro %}

{# The `keep` columns as kept_1, kept_2..., the inputs, their hash, and the first of `guards` that a row fails. Rows `to_store`
   are those of <name>__checked, whose `keep` columns have their own names. #}
{% macro insitu_rows(plan, table, keep, guards, to_store=false) -%}
    {%- do insitu_require(table, keep + plan.inputs | map(attribute='name') | list) -%}
    {%- set kept = ['insitu_hash', 'insitu_flagged'] if table.get('flagged') else [] -%}
    {%- for name in keep %}{% do kept.append(insitu_read(table, name) ~ ('' if to_store else ' AS kept_' ~ loop.index)) %}{% endfor -%}
SELECT *, {{ plan.hashed | join(plan.settings.key_names) ~ ' AS insitu_hash,' if plan.settings.key_names and not table.get('flagged') }}
    {% if guards %}CASE{{ ' WHEN insitu_flagged = 0 THEN 0' if table.get('flagged') }}{% for guard in guards %}
      WHEN {{ guard.condition }} THEN {{ guard.number }}{% endfor %} ELSE 0 END{% else %}0{% endif %} AS {{ 'insitu_flagged' if to_store else 'insitu_guard' }}
  FROM (
    SELECT
      {{ insitu_inputs(plan, table, plan.inputs, kept) }}
    FROM (SELECT * FROM {{ table.relation }}) AS insitu_input{{ ' WHERE 1 = 0' if not plan.version }}
  ) AS insitu_values {{ table.engine.sql.from_fence }}
{%- endmacro %}

{#
    A WITH clause that runs a program over the rows in the call block, and ends in insitu_scored. `alone` says that
    the caller runs it with `insitu_query`. `table` is what the rows read, where no SQL of the user's is around them,
    or true for a stage.
#}
{% macro insitu_apply(plan, name, carried, table=none, alone=false) %}
    {% do insitu_cleans_up() %}
    {% set program, stores = plan.programs[name], insitu_running() and (alone or insitu_builds_a_table()) %}
    {% if insitu_running() and not stores and model.resource_type == 'model' and program.stages[1 + (program.optional_cuts or 0):] %}
        {% do insitu_fail(plan.settings.name ~ ' is too big for one ' ~ target.type ~ ' statement, so ' ~ model.name
            ~ ' is built in stages and cannot be a view or ephemeral. Materialize it as a table.') %}
    {% endif %}
    {% do insitu_tune(stores, table) %}
    {% set source = insitu_sql('step_start') ~ 'SELECT ' ~ (carried + program.source or ['1 AS one']) | join(', ') ~ '\n  FROM (' ~ caller() ~ ') AS insitu_rows' %}
    {% set source = 'SELECT * FROM ' ~ insitu_stage('WITH insitu_source AS (\n  ' ~ source ~ '\n)\nSELECT * FROM insitu_source') if stores and source | length > program.room else source %}
    {% set computed = 'insitu_computed AS (SELECT * FROM ' ~ plan.computed ~ '),\n' if plan.joins_computed else '' %}
    {% set clause = namespace(sql='WITH ' ~ computed ~ 'insitu_source AS (\n  ' ~ source ~ '\n)') %}
    {# A view is often read in part, and a sort would make each read scan all of it. #}
    {% for stage in insitu_stages(program, (carried + ['']) | join(', '), config.get('materialized') != 'view') %}
        {% set clause.sql, last = clause.sql ~ ',\n' ~ stage, program.stages[loop.index0][-1].name %}
        {% if stores and not loop.last %}
            {% set clause.sql = 'WITH ' ~ last ~ ' AS (\n  SELECT * FROM ' ~ insitu_stage(clause.sql ~ '\nSELECT * FROM ' ~ last) ~ '\n)' %}
        {% endif %}
    {% endfor %}
    {{ return(clause.sql) }}
{% endmacro %}

{# The CTEs of each stage. A `file:` model has them in a macro, where people can review them. #}
{% macro insitu_stages(program, carried, sorts) %}
    {% if program.macro is defined %}{{ return(program.macro(carried, sorts)) }}{% endif %}
    {% set stages = [] %}
    {% for stage in program.stages %}
        {% set ctes %}{% for cte in stage %}{{ cte.head }}{{ carried }}{{ cte.body }}{{ cte.order_by if sorts }}{{ '\n)' if loop.last else '\n),\n' }}{% endfor %}{% endset %}
        {% do stages.append(ctes) %}
    {% endfor %}
    {{ return(stages) }}
{% endmacro %}

{% macro insitu_builds_a_table() %}
    {{ return(model.resource_type in ('model', 'snapshot') and config.get('materialized') not in ('view', 'ephemeral', 'materialized_view', 'dynamic_table')) }}
{% endmacro %}

{# A lasting setting is made only by a caller that will undo it, and a risky one only over a plain table. #}
{% macro insitu_tune(undone=false, table=none) %}
    {% set engine = insitu_engine() %}
    {% if insitu_running() and engine.sql.before_scoring and (undone or not engine.sql.after_scoring)
        and ('tuning_reaches_views' not in engine.traits or table is true or (table and (load_relation(table.relation) or {}).is_table)) %}
        {% do run_query(engine.sql.before_scoring) %}
    {% endif %}
    {{ return('') }}
{% endmacro %}

{# A program's outputs under their own names, each after a comma. `masked` makes them NULL for a rejected row. #}
{% macro insitu_outputs(plan, name, keep, masked=false) %}
    {% set engine, columns, taken = insitu_engine(), [], keep | map('lower') | list %}
    {% for written in plan.programs[name].outputs | map(attribute='name') | list + ['model_version', 'input_hash'] if name == 'score' and written in taken %}
        {% do insitu_fail(plan.settings.name ~ " writes a column called '" ~ written ~ "', so it cannot keep the input's. Rename that one, or leave it out of `keep`.") %}
    {% endfor %}
    {% for output in plan.programs[name].outputs %}
        {% set sql = output.decision | join(plan.settings.threshold) if plan.settings.threshold and output.decision else 'insitu_scored.' ~ output.alias %}
        {% do columns.append((engine.sql.unless_failed.format(sql, 'insitu_guard + insitu_problem') if masked else sql)
            ~ ' AS ' ~ insitu_identifier(output.name ~ '_' ~ name if output.name in taken else output.name, engine)) %}
    {% endfor %}
    {{ return(columns | join(',\n  ')) }}
{% endmacro %}

{# One field of the cause that has the number `cause`. #}
{% macro insitu_case(causes, field, cause='insitu_cause') -%}
    {% if causes %}CASE {{ cause }}{% for each in causes %}
    WHEN {{ each.number }} THEN {{ each[field] }}{% endfor %} END{% else %}NULL{% endif %}
{%- endmacro %}

{# Every row of a relation or CTE, with NULL outputs where a row is rejected. #}
{% macro insitu_score(plan, table, keep) -%}
    {%- set keep, carried = [keep] if keep is string else keep | list, [] -%}
    {%- for name in keep %}{% do carried.append('kept_' ~ loop.index) %}{% endfor -%}
{% call insitu_apply(plan, 'score', carried + ['insitu_guard']) %}{{ insitu_rows(plan, table, keep, insitu_guards(plan, table)) }}{% endcall %}
SELECT
  {% for name in keep %}insitu_scored.kept_{{ loop.index }} AS {{ insitu_identifier(name) }},
  {% endfor %}{{ insitu_outputs(plan, 'score', keep, masked=true) }},
  {{ plan.version_sql }} AS model_version
FROM insitu_scored
{%- endmacro %}

{# The node's own rows that this version scored, with the key and the outputs as old_1, old_2..., or none. #}
{% macro insitu_previous(plan, table, key) %}
    {% set old = insitu_table(this) if insitu_running() and not should_full_refresh() and (load_relation(this) or {}).is_table %}
    {% set columns, outputs = ['1 AS old_found', 'input_hash AS old_hash'], [] %}
    {% for name in key + plan.programs.score.outputs | map(attribute='name') | list %}
        {% set column = old and 'input_hash' in old.by_name and insitu_find(old, name) %}
        {% if not column or column.family != (insitu_find(table, name).family if name in key else column.family) %}{{ return(none) }}{% endif %}
        {% do columns.append(column.sql ~ ' AS old_' ~ loop.index) %}
        {% if name not in key %}{% do outputs.append('old_' ~ loop.index) %}{% endif %}
    {% endfor %}
    {% set sql = 'SELECT ' ~ columns | join(', ') ~ ' FROM ' ~ this ~ ' AS insitu_input WHERE model_version = ' ~ plan.version_sql %}
    {% if not run_query(sql ~ ' LIMIT 1').rows %}{{ return(none) }}{% endif %}
    {% set sql = 'SELECT * FROM ' ~ insitu_stage(sql, 'insitu_stage_previous_') if 'drops_before_rebuild' in table.engine.traits else sql %}
    {{ return({'rows': sql, 'outputs': outputs | join(', ')}) }}
{% endmacro %}

{# Scores the made-up probe rows on this engine, and selects those whose answers are not the recorded ones. #}
{% macro insitu_parity(plan) %}
    {% set differences, lines = [], [] %}
    {% if plan.parity and insitu_running() %}
        {# From a table, the engine runs the model as it will on real rows, and cannot fold it into constants. #}
        {% set scored %}{% call insitu_apply(plan, 'score', plan.parity.carried, true, alone=true) %}SELECT * FROM {{ insitu_stage(plan.parity.rows) }}{% endcall %}{% endset %}
        {% for probe, difference in insitu_query(scored ~ '\n' ~ plan.parity.comparison) if difference %}
            {% set inputs = plan.parity.inputs[probe | int - 1] %}
            {% do lines.append('  probe ' ~ probe ~ ': ' ~ difference ~ ', for ' ~ inputs) %}
            {% do differences.append(insitu_sql('parity_difference', probe, insitu_quote('text', difference), insitu_quote('text', inputs))) %}
        {% endfor %}
    {% endif %}
    {% if lines %}{% do log(insitu_engine().messages.parity.format(plan.settings.name, plan.version, lines | length, lines[:3] | join('\n')), info=true) %}{% endif %}
    {{ return(differences | join('\nUNION ALL ') or insitu_sql('no_rows')) }}
{% endmacro %}
