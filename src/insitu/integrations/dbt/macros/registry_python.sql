{#
    <name>__training, <name>__retraining and <name>__computed. They are SQL nodes, as dbt 2 allows a Python model no
    materialization of its own, and they submit Python only when there is work for it. python_models.py writes `job`.
#}
{% materialization insitu_python, default %}
    {% do insitu_check_location() %}
    {% set job, relation, queries, created = context[model.name ~ '__job'](), this.incorporate(type='table'), {}, [] %}
    {% set status = insitu_computing_task(job, queries) if job.role == 'computed' else insitu_training_task(job) %}
    {% if status in job.tasks and insitu_can_submit(job.tasks[status], job.needs) %}
        {% set tables = job.tables if queries else insitu_own_tables(job.name) %}
        {% set deferred = {} if queries else insitu_deferred_tables(job.name) %}
        {% for kind, table in tables.items() if not queries %}
            {% if insitu_keep_table(table, insitu_registry_columns(kind), deferred.get(kind)) %}{% do created.append(table) %}{% endif %}
        {% endfor %}
        {% set script = insitu_script(job, tables, task=status, queries=queries, **job.tasks[status]) %}
        {% if (load_relation(relation) or {}).is_view %}{% do adapter.drop_relation(load_relation(relation)) %}{% endif %}
        {% do insitu_run(insitu_sql('drop_table', relation)) %}
        {% if job.staged %}{% do insitu_run(insitu_sql('create_table_as', relation, "SELECT '" ~ job.staged ~ "' AS code")) %}{% endif %}
        {% do insitu_commit() %}
        {% call statement('main', language='python', auto_begin=false) %}{{ create_table_as(false, relation, script, 'python') }}{% endcall %}
        {% do created.append(relation) %}{% do insitu_drop_stages(queries.values() | join(' ')) %}
        {% do insitu_commit() %}
        {% set first = run_query('SELECT * FROM ' ~ relation ~ ' LIMIT 1') %}
        {% set status, message = first.rows[0] if first.column_names[0] | lower == 'outcome' else ('computed', '') %}
        {% if job.role == 'training' %}{% do insitu_seen(job.name).update({'roles': none, 'trained': status == 'trained'}) %}{% endif %}
        {% if message %}{% do insitu_fail(message) if status == 'failed' else log('insitu: ' ~ message, info=true) %}{% endif %}
    {% elif not load_relation(relation) %}
        {# `dbt clone` fails for a node that has no table. #}
        {% do insitu_run(insitu_sql('create_table_as', relation, insitu_sql('no_rows'))) %}{% do insitu_commit() %}{% do created.append(relation) %}
    {% endif %}
    {% if config.get('grants') %}{% do apply_grants(relation, config.get('grants')) %}{% do insitu_commit() %}{% endif %}
    {% call noop_statement('main', ('not trained' if status in job.tasks else status) | upper) %}{% endcall %}
    {{ return({'relations': created}) }}
{% endmaterialization %}

{# One of the job's tasks, or else the node's status. The manifest of a version's plan says how it was compiled. #}
{% macro insitu_training_task(job) %}
    {% set trains, deferred = var('insitu_train', none) is not false, insitu_deferred_tables(job.name) %}
    {% if insitu_is_partial() or job.role == 'retraining' and not trains %}{{ return('not trained') }}{% endif %}
    {% if job.role == 'retraining' %}{{ return('not due' if deferred or insitu_seen(job.name).get('trained') else 'policy') }}{% endif %}
    {% if insitu_var_names('insitu_train', job.name) %}{{ return('demanded') }}{% endif %}
    {% set tables = deferred or insitu_own_tables(job.name) %}
    {% set roles = insitu_roles({'versions': tables.versions, 'events': tables.events, 'artifacts': tables.artifacts}) %}
    {% for role in job.served if role in roles %}
        {% set chunks = run_query(insitu_sql('plan_chunks', tables.artifacts.render(), insitu_quote('text', roles[role]))).rows %}
        {% if not chunks or chunks[0][1] != job.current_manifest %}{{ return('recompile') }}{% endif %}
    {% endfor %}
    {{ return('not due' if roles else 'first' if trains else 'not trained') }}
{% endmacro %}

{#
    Adds to `queries` the distinct inputs of each served version that looks its answers up, with its parity test's.
    Where this table has answers that still hold, the rows are stored beside those, before the table is replaced.
#}
{% macro insitu_computing_task(job, queries) %}
    {% set old = insitu_table(this if load_relation(this) and not should_full_refresh() else '') %}
    {% for role in job.served %}
        {% set plan = insitu_stored_plan(job.name, job.tables, role, true, this) if job.tables else context[job.name ~ '__bundle'](this) %}
        {% if plan.joins_computed and plan.version not in queries %}
            {% set aliases, known = plan.inputs | map(attribute='alias') | list, plan.programs.get('known') %}
            {% set input = insitu_model_input(job.name, job.inputs.scoring, job.inputs.checked) if role == 'champion' and 'checked' in job.inputs else insitu_table(job.inputs.scoring, true) %}
            {% set select = 'SELECT ' ~ aliases | join(', ') ~ ' FROM (' %}
            {% set rows = select ~ insitu_rows(plan, input, [], []) ~ ') AS insitu_rows' %}
            {% set rows = 'SELECT DISTINCT * FROM (' ~ rows ~ (' UNION ALL ' ~ select ~ plan.parity.rows ~ ') AS probes' if plan.parity else '') ~ ') AS insitu_all' %}
            {% set reuses = known and insitu_find(old, known.outputs[0].name) %}
            {% set found %}{% if reuses %}{% call insitu_apply(plan, 'known', aliases) %}{{ rows }}{% endcall %} SELECT * FROM insitu_scored{% endif %}{% endset %}
            {% do queries.update({plan.version: 'SELECT * FROM ' ~ insitu_stage(found) if reuses else rows}) %}
        {% endif %}
    {% endfor %}
    {{ return('compute' if queries else 'not needed') }}
{% endmacro %}

{# Whether dbt can run the task on this target. If not, it says why, and fails where the task is required. #}
{% macro insitu_can_submit(task, needs) %}
    {% set reasons = [task.obstacle, not dbt_version.startswith('1.') and 'dbt 2 submits no Python for it'] | select | list %}
    {% set settings = [] if reasons else (target.items() | list + model.config.items() | list) | selectattr(1) | map('join', '=') | list %}
    {% for pattern in needs if not modules.re.search('(?m)' ~ pattern, settings | join('\n')) %}{% do reasons.append(needs[pattern]) %}{% endfor %}
    {% set advice = reasons and task.advice.format(reasons[0]) %}
    {% if advice %}{% do insitu_fail(advice) if task.required else log('insitu: ' ~ advice, info=true) %}{% endif %}
    {{ return(not reasons) }}
{% endmacro %}

{# The launcher, after a line that tells it about this run. It gets this node's ancestors only: a whole graph may not fit. #}
{% macro insitu_script(job, tables) %}
    {% set ancestors, inputs, relations = model.depends_on.nodes + [], {}, {} %}
    {% for id in ancestors if id in graph.nodes %}
        {% do ancestors.extend(graph.nodes[id].depends_on.get('nodes', []) | reject('in', ancestors) | list) %}
    {% endfor %}
    {% for purpose, input in job.inputs.items() if purpose == 'training' or load_relation(input) %}
        {% do inputs.update({purpose: [insitu_table(input, true).name, input.render()]}) %}
    {% endfor %}
    {% for kind, table in dict(tables, scratch=this.incorporate(path={'identifier': 'insitu_scratch_table'})).items() %}
        {% do relations.update({kind: table.render()}) %}
    {% endfor %}
    {% set run = dict(job.run, inputs=inputs, relations=relations, ancestors=ancestors, node=this.render(), target=target.name,
        invocation_id=invocation_id, project_dir=invocation_args_dict.get('project_dir', '.') | string, **kwargs) %}
    {% for name in job.variables if env_var(name, '') %}{% do run.update({name: env_var(name)}) %}{% endfor %}
    {{ return(job.first_cells ~ "INSITU_JOB = '" ~ tojson(run).encode().hex() ~ "'\n" ~ insitu_launcher() ~ py_script_postfix(model)) }}
{% endmacro %}
