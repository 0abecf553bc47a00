{# Finishes a killed deletion from a node's table in this target, then deletes where `condition` holds. See sql/deletion.py. #}
{% macro insitu_delete(name, condition='') %}
    {% set sql = insitu_engine().sql %}
    {% for node in (graph.nodes.values() if insitu_running() and (condition or sql.restore) else []) if node.name == name and node.package_name == model.package_name %}
        {% set table, digest = insitu_relation_at([node.database, node.schema, node.alias]), local_md5(node.alias | lower)[:16] %}
        {% set whole, unfinished = table.incorporate(path={'identifier': 'insitu_rest_' ~ digest}), table.incorporate(path={'identifier': 'insitu_stage_rest_' ~ digest}) %}
        {% if sql.restore and load_relation(whole) %}{% do run_query(sql.restore.format(table, whole)) %}{% do adapter.drop_relation(whole) %}{% endif %}
        {% set finds = condition and (load_relation(table) or {}).is_table and run_query('SELECT 1 AS one FROM ' ~ table ~ ' WHERE ' ~ condition ~ ' LIMIT 1').rows %}
        {% for statement in insitu_engine().deletion if finds %}{% do run_query(statement.format(table, whole, unfinished, condition)) %}{% endfor %}
    {% endfor %}
{% endmacro %}
