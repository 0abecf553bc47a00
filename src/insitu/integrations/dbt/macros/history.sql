{# A select list that fits the node's table, which only grows and gains the `columns` that it lacks. Rows are matched by the
   `identifying` ones, which are converted to a type that holds old and new values alike. Any other whose type has changed goes
   under a new name, such as prediction__text. An INSERT needs the `complete` list. #}
{% macro insitu_growing_columns(columns, identifying, complete=true, repair=none) %}
    {% set engine, identifying, selected, added = insitu_engine(), identifying | map('lower') | list, {}, [] %}
    {% set old = insitu_migrated(columns, identifying, repair) if insitu_running() else insitu_table('') %}
    {% for column in old.columns if complete %}{% do selected.update({column.name: engine.sql.null_as.format(column.type) ~ ' AS ' ~ column.quoted}) %}{% endfor %}
    {% for column in columns %}
        {% set family, type = engine.stored_types.get(column.family) or [column.family, column.type] %}
        {% set found = insitu_find(old, column.name) %}
        {% set name = (column.name ~ '__' ~ family) | lower if found and found.family != family and column.name | lower not in identifying else none %}
        {% set found = insitu_find(old, name) if name else found %}
        {% set quoted = found.quoted if found else insitu_identifier(name or column.name, engine) if name or not column.quoted else column.quoted %}
        {% if old.columns and not found %}{% do added.append(quoted ~ ' ' ~ type) %}{% endif %}
        {% set wider, type = [found.family, found.type] if found and found.family != family else [none, type] %}
        {% set converted = engine.conversions[column.family].get(wider, 'CAST({0} AS {1})').format(column.sql, type) %}
        {% do selected.update({found.name if found else quoted: (column.sql if type == column.type else converted) ~ ' AS ' ~ quoted}) %}
    {% endfor %}
    {% for some in added | batch(engine.columns_per_alter) %}{% do run_query(engine.sql.add_column.format(this, some | join(', ADD COLUMN '), '')) %}{% endfor %}
    {{ return(selected.values() | join(',\n  ')) }}
{% endmacro %}

{# The node's table, rewritten first if an identifying column no longer fits or `repair` finds damage. The copy is
   whole before the table is dropped, so the next run can finish the work of a killed one. #}
{% macro insitu_migrated(columns, identifying, repair) %}
    {% set engine, relation, changes = insitu_engine(), this.incorporate(type='table'), {} %}
    {% set copy = relation.incorporate(path={'identifier': 'insitu_copy_' ~ local_md5(this.identifier)[:16]}) %}
    {% if engine.sql.take_turns %}{% do run_query(engine.sql.take_turns.format(insitu_quote('text', relation.render()))) %}{% endif %}
    {% do adapter.rename_relation(copy, relation) if not load_relation(relation) and load_relation(copy) else insitu_delete(model.name) %}
    {% set old = insitu_table(relation if (load_relation(relation) or {}).is_table else '') %}
    {% for new in columns if new.name | lower in identifying %}
        {% set stored = insitu_find(old, new.name) %}
        {% set migration = stored and stored.family not in engine.conversions[new.family] and engine.migrations[stored.family] %}
        {% if migration %}{% do changes.update({stored.name: migration.get(new.family, migration.text).format(stored.sql, new.type)}) %}{% endif %}
    {% endfor %}
    {% if repair and identifying | reject('in', old.by_name) | list == [] and run_query(repair.found_by | join(relation.render())).rows %}
        {% do changes.update({insitu_find(old, repair.column).name: repair.sql}) %}
    {% endif %}
    {% if not changes or insitu_is_partial() %}{{ return(old) }}{% endif %}
    {% set rows %}SELECT {% for column in old.columns %}{{ changes.get(column.name, column.sql) }} AS {{ column.quoted }}{{ ', ' if not loop.last }}{% endfor %} FROM {{ relation }} AS insitu_input{% endset %}
    {% do run_query(engine.sql.drop_table.format(copy)) %}
    {% do run_query(create_table_as(false, copy, rows)) %}
    {% do adapter.drop_relation(relation) %}
    {% do adapter.rename_relation(copy, relation) %}
    {{ return(insitu_table(relation)) }}
{% endmacro %}

{# The columns of `scored`, of which only the `kept` ones are real while there is no version. With an input `table`, the
   model's further inputs follow. Those in `as_is` keep their type, and are read as kept_1, kept_2... #}
{% macro insitu_real_columns(plan, scored, kept, table=none, as_is=[]) %}
    {% set columns, kept = [], kept | map('lower') | list %}
    {% for column in scored.columns if plan.version or column.name | lower in kept %}{% do columns.append(column) %}{% endfor %}
    {% for input in plan.inputs if table and input.name | lower not in kept %}
        {% set own = insitu_find(table, input.name) if input.name in as_is %}
        {% do columns.append({'name': input.recorded_as, 'family': own.family, 'type': own.type, 'sql': 'kept_' ~ (as_is.index(input.name) + 1)} if own
            else {'name': input.recorded_as, 'family': 'text' if input.kind == 'text' else 'number', 'sql': input.alias}) %}
    {% endfor %}
    {{ return(columns) }}
{% endmacro %}

{# The rows of `scored`, less those that the node's snapshot holds open with equal values in these columns. #}
{% macro insitu_unless_open(scored, names) %}
    {% set old, same = insitu_table(this if insitu_running() and load_relation(this) else ''), [] %}
    {% for name in names %}
        {% set new, stored = insitu_find(scored, name), insitu_find(old, name) %}
        {% if not (new and stored) or stored.family != old.engine.stored_types.get(new.family, [new.family])[0] %}{{ return(scored.relation) }}{% endif %}
        {% do same.append(' AND insitu_open.' ~ stored.quoted ~ ' = ' ~ new.sql) %}
    {% endfor %}
    {{ return(insitu_sql('unless_open', scored.relation, this, same | join)) }}
{% endmacro %}
