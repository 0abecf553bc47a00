{# A registry or history must not start again because its schema or name changed. See insitu's locations.py. #}

{# Stops a node whose model has left tables behind. Of a run's insert-only nodes, the first records all their places. #}
{% macro insitu_check_location() %}
    {% do insitu_delete(model.name) %}
    {% if not insitu_running() or not var('insitu_locations_schema', true) %}{{ return('') }}{% endif %}
    {% set name, state = model.name.rpartition('__')[0], insitu_locations() %}
    {% if name in state.rules.signatures and state.ids and load_relation(state.table) and not insitu_seen(name).get('in_place') %}
        {% for row in run_query(state.rules.former_places.format(table=state.table, today=state.today, name=insitu_quote('text', name))).rows %}
            {% set former = load_relation(insitu_relation_at([row[4], row[5], row[6]])) %}
            {% if former and former.is_table %}{% do insitu_fail(state.rules.left_behind.format(name, former.render())) %}{% endif %}
        {% endfor %}
    {% endif %}
    {% do insitu_seen(name).update({'in_place': true}) %}
    {% if state.ids | select('in', selected_resources) | sort | first == model.unique_id %}{% do insitu_record_locations(state) %}{% endif %}
    {{ return('') }}
{% endmacro %}

{# The table of locations, the insert-only nodes, and a query for their rows. `context` hides the rules from state:modified. #}
{% macro insitu_locations() %}
    {% set rules, ids, rows = context['insitu_location_rules'](), [], [] %}
    {% set run = [[project_name, target.name, target.database or ''] | join('/'), run_started_at.strftime('%Y-%m-%dT%H:%M:%S.%f')] %}
    {% set engine = insitu_engine() %}
    {% for id, node in graph.nodes.items() if node.config.materialized == 'snapshot' or node.config.materialized in ('incremental', 'insitu_registry') and node.config.full_refresh is false %}
        {% set name, _, kind = node.name.rpartition('__') %}
        {% set place = [node.database or '', node.schema, node.alias] %}
        {% if name in rules.signatures %}
            {% set values = run + [name, kind] + place + [place | join('.') | lower] + rules.signatures[name] + ['kept'] %}
            {% set row %}SELECT {% for value in values %}{{ engine.sql.to_text.format(insitu_quote('text', value, engine)) }} AS {{ rules.columns[loop.index0] }}{{ ', ' if not loop.last }}{% endfor %}{% endset %}
            {% do ids.append(id) %}{% do rows.append(row) %}
        {% endif %}
    {% endfor %}
    {% set table = insitu_relation_at([none, var('insitu_locations_schema', none) or target.schema, 'insitu_locations']) %}
    {{ return({'rules': rules, 'table': table, 'ids': ids, 'today': rows | join(' UNION ALL ')}) }}
{% endmacro %}

{% macro insitu_record_locations(state) %}
    {% if not load_relation(state.table) %}
        {% if not adapter.check_schema_exists(state.table.database, state.table.schema) %}{% do adapter.create_schema(state.table.without_identifier()) %}{% endif %}
        {% do insitu_run(insitu_sql('create_table_as', state.table, state.today)) %}{% do insitu_commit() %}
    {% elif run_query(state.rules.unrecorded.format(table=state.table, today=state.today)).rows %}
        {% do insitu_run('INSERT INTO ' ~ state.table ~ ' ' ~ state.today) %}{% do insitu_commit() %}
    {% endif %}
    {# Whoever may use one of the insert-only tables may use this one, and the log that insitu's commands name. #}
    {% set grants, table = {}, state.table.incorporate(path={'identifier': var('insitu_granted_table', state.table.identifier)}) %}
    {% for id in state.ids %}{% for right, users in (graph.nodes[id].config.grants or {}).items() %}{% do grants.update({right: (grants.get(right, []) + users) | unique | list}) %}{% endfor %}{% endfor %}
    {% if grants %}{% do apply_grants(table, grants) %}{% do insitu_commit() %}{% endif %}
{% endmacro %}

{# For `insitu move`, which cannot know the target's own schema or the variables of dbt_project.yml. #}
{% macro insitu_print_locations() %}
    {% set state = insitu_locations() %}
    {% if state.ids %}{% do insitu_record_locations(state) %}{% endif %}
    {% do log('insitu locations ' ~ tojson({'table': state.table.render(), 'today': state.today}), info=true) %}
{% endmacro %}
