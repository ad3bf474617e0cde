SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.agora_schema_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.attempts (
    run_number bigint NOT NULL,
    dag_run_id text NOT NULL,
    map_index integer NOT NULL,
    try_number integer NOT NULL,
    platform text,
    config json NOT NULL,
    written json NOT NULL,
    resized boolean NOT NULL,
    option text,
    out_of_memory boolean NOT NULL,
    predicted_s double precision,
    low_s double precision,
    high_s double precision,
    demand json NOT NULL,
    cost_per_hour double precision,
    cost_unit text,
    baseline json
);
CREATE TABLE public.bans (
    history_key character varying(32) NOT NULL,
    id character varying(32) NOT NULL,
    banned_at double precision NOT NULL,
    reason character varying(16) NOT NULL,
    option text,
    cores integer,
    memory_gb_per_core double precision
);
CREATE TABLE public.dag_plans (
    id character varying(32) NOT NULL,
    dag_key character varying(32) NOT NULL,
    structure character varying(32) NOT NULL,
    assumptions character varying(32) NOT NULL,
    created_at double precision NOT NULL,
    format integer NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.event_logs (
    id character varying(64) NOT NULL,
    stored_at double precision NOT NULL,
    complete boolean NOT NULL,
    instance_type text,
    nodes integer,
    executors integer,
    executor_cores integer,
    executor_memory_gb double precision,
    runtime_s double precision,
    input_gb double precision,
    ended_at double precision,
    failed boolean,
    summary bytea NOT NULL,
    out_of_memory boolean
);
CREATE TABLE public.ingest_marks (
    source_key character varying(32) NOT NULL,
    file_key character varying(32) NOT NULL
);
CREATE TABLE public.jobs (
    id character varying(32) NOT NULL,
    state character varying(16) NOT NULL,
    problem_id character varying(32) NOT NULL,
    plan_id character varying(32),
    idempotency_key character varying(255),
    body_sha256 character varying(64),
    attempt integer NOT NULL,
    lost_attempts integer NOT NULL,
    lease_ends_at double precision,
    cancel_requested boolean NOT NULL,
    fraction double precision,
    objective double precision,
    lower_bound double precision,
    fault character varying(16),
    detail text,
    created_at double precision NOT NULL,
    started_at double precision,
    finished_at double precision
);
CREATE TABLE public.live_runs (
    run_key character varying(32) NOT NULL,
    dag_id text NOT NULL,
    run_id text NOT NULL,
    saved_at double precision NOT NULL,
    version integer NOT NULL,
    format integer NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.past_runs (
    run_key character varying(32) NOT NULL,
    dag_id text NOT NULL,
    run_id text NOT NULL,
    saved_at double precision NOT NULL,
    version integer NOT NULL,
    format integer NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.plans (
    id character varying(32) NOT NULL,
    problem_id character varying(32),
    created_at double precision NOT NULL,
    format integer NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.problems (
    id character varying(32) NOT NULL,
    created_at double precision NOT NULL,
    format integer NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.runs (
    number bigint NOT NULL,
    history_key character varying(32) NOT NULL,
    run_key character varying(32) NOT NULL,
    history_id text NOT NULL,
    run_id text,
    log_id character varying(64),
    stored_at double precision NOT NULL,
    instance_type text,
    nodes integer,
    executors integer,
    executor_cores integer,
    executor_memory_gb double precision,
    runtime_s double precision,
    input_gb double precision,
    ended_at double precision,
    failed boolean
);
CREATE SEQUENCE public.runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.runs_number_seq OWNED BY public.runs.number;
CREATE TABLE public.saved_dags (
    dag_key character varying(32) NOT NULL,
    plan_number integer NOT NULL,
    in_force boolean NOT NULL,
    format integer NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.saved_plans (
    number integer NOT NULL,
    saved_at double precision NOT NULL,
    note text,
    summary json NOT NULL,
    format integer NOT NULL,
    content bytea NOT NULL
);
CREATE SEQUENCE public.saved_plans_number_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.saved_plans_number_seq OWNED BY public.saved_plans.number;
CREATE TABLE public.workers (
    id character varying(32) NOT NULL,
    host text NOT NULL,
    lease_ends_at double precision NOT NULL
);
ALTER TABLE ONLY public.runs ALTER COLUMN number SET DEFAULT nextval('public.runs_number_seq'::regclass);
ALTER TABLE ONLY public.saved_plans ALTER COLUMN number SET DEFAULT nextval('public.saved_plans_number_seq'::regclass);
INSERT INTO public.agora_schema_version (version_num) VALUES ('0003');
INSERT INTO public.attempts (run_number, dag_run_id, map_index, try_number, platform, config, written, resized, option, out_of_memory, predicted_s, low_s, high_s, demand, cost_per_hour, cost_unit, baseline) VALUES (6, 'tonight', -1, 1, NULL, '{"tier": "s"}', '{}', true, 's', false, NULL, NULL, NULL, '{"vcpus": 4.0}', NULL, NULL, 'null');
INSERT INTO public.bans (history_key, id, banned_at, reason, option, cores, memory_gb_per_core) VALUES ('e829e7e532b22f7ff8d879f30fc89bb5', '04d2c55c2f17c8b28f41996b61875f68', 1798204059.6675997, 'out_of_memory', 's', 4, 2);
INSERT INTO public.dag_plans (id, dag_key, structure, assumptions, created_at, format, content) VALUES ('7b225b20beda4b669284e5bba0898bce', '0b325fec86edc0b20cc9a5f9b30a8800', '5ad294ceaafdc77b214a32d379a17f85', '42cff7f32c762e034e8ceaad078de96b', 1798204059.843951, 1, '\x28b52ffd24021100007b7dd194f27a');
INSERT INTO public.event_logs (id, stored_at, complete, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed, summary, out_of_memory) VALUES ('log-6f0fe5bdd8d27f6a5d19a29eafa48695', 1798204059.4957922, true, NULL, NULL, 2, 2, 4, 100, NULL, 1700000100, false, '\x41474c4f470128b52ffd64750465130056e05a1f6067eb808333ec8c2fd13a860c3fbf45c4ee8620afd1eee791da000c8270384f0050005300e9fd3e2e36604d2c4376ac29b7c332cbed62a2a4d20f8f40196e6c9b444bc2f7b5c5c69dd78a9e8811fbcf0d3e6f31ac68f6c34b948e941095aeeeb1df8e4ca2448e7428a9d23de6cd0a4df4424f46cd28246a2462d1efe1e738d837c3d790e1e29597db77c718c78a44e97a17a9b219b16e1f6d7e8f6da146dafe23a9ecf76b9bd6a263969d66c54bb4042445e5e151b8ec244afaad64a87c7f8e36434d54cd016bcb9a9d99858870254a8915ecb7c5c5d013b1b76d541e1e01c3f41df7c2870fff2fc3d4c0fc410342080503661cd3448665591645511494389101a594525250e98f7ac21bdb0f70ec2c17b7e97bb3e6038dd6a253b9e084baf37a0db5799a03295100884a12010521200801204949aafced3c16ed1d0473a9929f7504083791c19014dec5b7b4c1cfba40b9354d74fce3fb081d4b386312a55f1c1a83aecfb6409df51c70a8712d626886462648410a0a690c4002621ca2d10e12600492943b820a0b92d4d87f3603e142e05451b14875403924244f5488dcadb447741c09b12f52a4f89046146da900b889128ec635697cd5642eee3b2f05d448e518232d8f00e16db625951508b86334ec884be330de12b55d3333de1964c4d41ca20016166bda93621be5976b5d3ab126668c395544be7dd042cd55d1334ce69f81104e1c9461ce1be50cb585660e24d0452b58c3db30c7db28e3a9f3571d334c1a8fde1676f0e75f83f5f2892535437e74b635b59e9e04e220cce4bdfc6445e812c244cadf89ac930f4f9024d12270415cd384a4dfa4d542c3b7cc97aab1f5cffd8cb22c89abe69e4d10', false);
INSERT INTO public.event_logs (id, stored_at, complete, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed, summary, out_of_memory) VALUES ('log-890614641ef8719d0b8150917a93a63f', 1798204059.5620732, true, NULL, NULL, 2, 2, 4, 100, NULL, 1700000100, true, '\x41474c4f470128b52ffd647404751300b6e05b1f6067eb808333ec8c2fd13a860c3fbf45c4ee8620afd1eee791da000c8270385000510053002abddfc7c506ac8965c88e35e5765866b95d4c9454fae11128c38d6d936849f8beb6d8b8f35ad1133162ffb9c1e72d8615cd7e7889d29112a2d2d53df6db914994c8910e2555bac7bc59a1895ee8c908cd37a390a8918845bf879fe360df0c5f43868b575e6edf1d631c2b12a5eb5da4ca66c4ba7db4f93db6851a69fb8fa4b2dfaf6d5a8b8e59769a152fd1129014958747e1b29328e9b792a1f2fd39da0c3509ebb939606d59b333b31011ae4429b182fdb6b8187a22f6b68dcac3236098bee35ef8f0e1ff65981a983f684008a160c08c639ac8b02ccba2288a82122732a094524a0a2afd514f7863fb018e9de5e2367d6f168dd6a253b9e084baf37a0db579cab13f0752a200109524020a4240100240929254f9db792cda3b08e652253feb322140b8890c86a4f02ebea50d7ed605caad69a2e31fdf47e858c2199328fde2d018747db605ea046fa8612d62ca0c8d4c90821414d2184002621ca2d10e12c03392143c830a0b0a5263ffd90ce042e05435aec8624038f491fb53c8daadd98b364e40acfd28923da41e8a5891d4b889128edcb5657cd1745c88773628927f8d943ca207bfd926ab0c41a88e62c3401c1b87c396a8cf5a9cf1ba2023a6e61005b03058d396140b2917b976d2493537e31ba921f26d83466ac68a9e6132ff00423c714886e5bc5135d462948991902eda42b99d02ec8e427cbcce5bf5cea0d63896b1b083877f18f0cb27756a8638e9cc6a763d0d09444398ce7bd7c969a223841729bf236459be3ac14cfa469087a3a60949be29d682ceb7d897a9b1f1a7f804a80c8aab48e55138', false);
INSERT INTO public.event_logs (id, stored_at, complete, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed, summary, out_of_memory) VALUES ('log-97b1240f43497ccc0f23915b54102f60', 1798204059.5895014, false, NULL, NULL, 2, 2, 4, 90, NULL, 1700000090, false, '\x41474c4f470128b52ffd64730475130066205b1f6067eb308333ec8c2fd13a860c3fbf45c4ee8620afd1eef191da000c82703850004f005300ac8a65c88e35e5865866b95d4c94543ae20d28c38d6d936851f8beb6d8b8f35ad113212a9d13fbcf0d3e6f254a47026078d1ec8897a8b5e854babac77e3b32891239d2a1a44af798372f54d10b3d0f029960f47bf8390ef6cdf03564c878e5e5f6dd31c6f12251ba5e46aa6c4eacdb479bdf635bdc8db4fd4752d9efd736ccb2d3bc78891680a4a8443c0a979d4449bf95072adf9fa3cd501395deefe3e282cf8d016bcb9a9d99958830f182fdb6b8187a22f6b68d4ac41b6098bee35ef8f0e1ff65981e983f784008c150c08c637a5896655114454189131d504a29250695fea837b6efd8592e6ed3f7660df27d6048d4088dd6a253c96085baf37a0db5799a022951054425498082101084504852922a7f3b0f467b27c15caae4675d1608106ea2c32131bc8b6f6943f9591328b7a6898e7f7c1fa1630a674ca2f40c4463d0f5d912a8b30270a85131536684462668410a0ad318500231ce0c5d0712a0d44dea1d398505496aec3f9b01e12350faed58a438203d74d2e5544477ffda98719c0ef92f5224f021a22852a9b3dd64c011e9aa157cc0005c70779291950a8dd41e2d874eb221550241be7e71c356996c3cb02b28cdd6be8c6b80ba9a1aea0a6a018ba6b5145dae96b83651ed2cb4d9645c37dd4e3eba1026f5244a9c6182b97a423571d70cbcdc7a66a82d50d2110921d4f2efef4647462303770def1830e75073436651fa8c51de0e1c4ba060a2ff989b662f3c69fe032d74bc83f7644094aa44404afc1279960c97f788248808c32cd308cd20046adb662d0466cb26b10a2759f75467530512799957', false);
INSERT INTO public.ingest_marks (source_key, file_key) VALUES ('e880405d63bc3ebb367b3d944bdfc687', '3c372ee8ea9001e83f74fe88f3a45d56');
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('229932a4dd0a41ebbe3f155885d0f593', 'done', '20b73eb6247d4b33a8b0c7f158f8878a', '677fb90545964747a5fef59e785a34af', 'done', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 1, 0, NULL, false, NULL, NULL, NULL, NULL, NULL, 1798204059.953428, 1798204059.977576, 1798204059.990136);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('a385586482c5465b84d383aedbb81b65', 'failed', 'da8be304c3a440b5ba12fda08c874cdf', NULL, 'failed', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 1, 0, NULL, false, NULL, NULL, NULL, 'bad_input', 'It was refused.', 1798204060.009295, 1798204060.017308, 1798204060.037951);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('77535bec062c44b88397cb195c720742', 'cancelled', 'b8f9da8044cd4c83a63e1255784e3651', NULL, 'cancelled', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 0, 0, NULL, true, NULL, NULL, NULL, NULL, NULL, 1798204060.043936, NULL, 1798204060.053237);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('1dad8376602e4021b1e4ca317e9b5286', 'running', '631a98607a6342809a4600ebea47567e', NULL, 'running', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 1, 0, 1798204061.073659, false, NULL, NULL, NULL, NULL, NULL, 1798204060.068347, 1798204060.073663, NULL);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('97b892a5877644ba8e0cad3cd4103d01', 'queued', '26802e7e960f4d48a87d2c646739cfe1', NULL, 'queued', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 0, 0, NULL, false, NULL, NULL, NULL, NULL, NULL, 1798204060.086189, NULL, NULL);
INSERT INTO public.live_runs (run_key, dag_id, run_id, saved_at, version, format, content) VALUES ('5c6eb5b2bf5f856764c888da95a8a569', 'nightly', 'tonight', 1798204059.6708488, 0, 1, '\x28b52ffd24021100007b7dd194f27a');
INSERT INTO public.past_runs (run_key, dag_id, run_id, saved_at, version, format, content) VALUES ('f85de3e9dd32303550c84a5bc18413eb', 'nightly', 'last night', 1798204059.6708627, 0, 1, '\x28b52ffd24021100007b7dd194f27a');
INSERT INTO public.plans (id, problem_id, created_at, format, content) VALUES ('677fb90545964747a5fef59e785a34af', '20b73eb6247d4b33a8b0c7f158f8878a', 1798204059.991114, 1, '\x28b52ffd64dd09fd1a00162b7d23308be6014042f5dd41fa9aabffd926627c063f87c98bd3e2ffdd6fdb1f98302222b8047100750070008f37ecfb0d6adfe292e5c91a5945e2bec3d2564d6bcf318e31af71cb63ad2d0600fb1b33c75f50d856cae299ef68d50207080d3bcf1a259c639a464916839db18d76e6a70cc8c644f5875ab9f514071b27aa33f03338d48ad2a862ffdbaaa94333336cc3c651f68c5b35d8d54e7cbfd19010d8ad22ce358c41b4b6185b20b0bf4efad815ad1470c4880df9794293d628cf64715287863ca3333c1e529d29db7a503c89866ba1870ee9e38d2c7e8356bd726453769e263c538d6e924fa73ba9257868a0f5900802049263d3e1f1b2ce4362c09ed3b5039d001b3f75d6eb0eb6d8433327daaf0d3647f11fbf18ae33f0339d6a2314e16ad95a1aec07bb210ebd744e618c2dc69adf48b6ea7faed3c752a0f4480df2da10ebbca25537ec7faa2f622b854842d697feb215f6a77f6ba4201ca679c33899387f2d51304c948efbc7d724d29586fd37ca31bab961cbd910970e2beb74b48a041185085b8c35444b24e4eb193f2e1522cc621af716e2256c515ac296f79a9234a7b46635a730ef3175e7a9c2ebaf68290d8813f2da205dc37e38b412ffc5fd46016b0f91b4c42d8c730a225fcbf8ab22cc5b967388b72888f7b2e3ad22533ec4b0b678e6c235917e5ec3be36261dab675ce7ba018090a8619954e6d0882828484192420750c23153781e1220a41c479214a59072c60814996064820a249420b1c2b470248f6eefd3de51b7b84cb8b09df284f6ac5f73e7eb34d356f84dec3047ee81dd87a19b6c0a3cda4c86262510b95c09c3f0119221d3f6dcc76c44ac82e401d246209ba73ac5ae299672bf3f9786f9202d5f397674bf3a21625bf6d494ea6cefd753139ca73ab8480544526c286770db63be489e50decf88904557815af6cec74ac48e98d315646f297ef618d113cee4e91a80ce1411a078329c8d25a0948696222b5a1032f55dbc34dc7c53639de1e7a80d6b28c52723c6cdcd5561412a2946c4f631661be3e81c13b62938b1f494330c0d7f28aeff8a964a59a0042d8b4288e358f6197b2bccb49dd922d7791dbb99ba544f615f4611f42d5fedab4d818682964961c538c523e018edebbf482ecbc07a36c57968a50ec0f71028cf33541d5dd9b33ff30fb7e7a1d18d14d08dba3a454d351c7d337f835cfd01ba86dcb2');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('20b73eb6247d4b33a8b0c7f158f8878a', 1798204059.945434, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('da8be304c3a440b5ba12fda08c874cdf', 1798204060.008561, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('b8f9da8044cd4c83a63e1255784e3651', 1798204060.043261, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('631a98607a6342809a4600ebea47567e', 1798204060.067666, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('26802e7e960f4d48a87d2c646739cfe1', 1798204060.085372, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (1, '199bfcddb5987b01e076a212ebc95a04', 'acdd04acd9ede967d25eeb3fe6a18e46', 'nightly/index', NULL, 'log-6f0fe5bdd8d27f6a5d19a29eafa48695', 1798204059.5154471, 'm5.xlarge', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (2, '199bfcddb5987b01e076a212ebc95a04', 'cdbf22059090ba738c7d09e8654fd9e8', 'nightly/index', NULL, 'log-890614641ef8719d0b8150917a93a63f', 1798204059.566711, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (3, '20a72e7a9ff818f0ffb265e80217b10c', '4aea5cfd5275f386e45315e5c5c71b13', 'nightly/report', 'first', NULL, 1798204059.5964117, 'm5.xlarge', 4, NULL, NULL, NULL, 900, NULL, NULL, false);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (4, '20a72e7a9ff818f0ffb265e80217b10c', '3287493b9d7a999376f92e53dacace02', 'nightly/report', NULL, NULL, 1798204059.5964117, 'm5.xlarge', 8, NULL, NULL, NULL, 500, NULL, 4102444800, false);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (5, '90b2b1ffe747dd9c88501a0b63be3eb0', '81d7ac355d8c48bea99946eb44dc71d8', 'Café \u0000 \u005cu0000 ''x''/任务', NULL, NULL, 1798204059.625058, NULL, NULL, 2, 4, 8, 60, 1.5, NULL, false);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (6, 'e829e7e532b22f7ff8d879f30fc89bb5', '55328c958399e5f8c2ca621745ee390e', 'nightly/score', 'nightly/score#1', NULL, 1798204059.6450164, NULL, NULL, NULL, NULL, NULL, 30, NULL, NULL, true);
INSERT INTO public.saved_dags (dag_key, plan_number, in_force, format, content) VALUES ('0b325fec86edc0b20cc9a5f9b30a8800', 1, true, 1, '\x28b52ffd64c904b50f0016594a1e5049f38346cc704ba47fdaff47c8d4b14b8473db4030b4eac59331332b183f0042004300df8752a6d649a5bfec9350828d0b1efbd3bf03b071656e9f7605f2941b8fc9c5bca975bc1725e2feb1194bba6bd87f991c999b719f3ed0ac24b3366c393b2176f9a5c1c64c211ec8ea0b7329631b93aa7666bf8cecd39f5ca706e4160003805abc768245fee8d3869775366c03ecf993ea4aec43d0289412f1d88f3e0c35c7640da7798d408c158d70456bf733e27d9aea533af4925292a93003c1d23e4d27ad615f1b57c7ea19d789aecd4c7cc32383eb059c4c24616170b5b14f9310a1601f49c1e1060d41f3d0335843455b89706a25a235e596624e194831f7da63eac8d3c3eba368290d8873f17a90ac611b7c41cb5fb97f2090542b965a8c788ca9e58a7c6de16f4ea801a1468acd9082961414b66660020908919d0712e0e41c43421cc60c72022370269a892ecf448b350318bf88baed32fc3553e46559035ad551069280107286134a22e9881cdb903a9081312b9127b67ba568b808fba8b65d65b04e778843a7c0544ad1c6e31a9d5056d33308f725055e518c61c007b4956a785344b205eda6fd5658439c0fbfa80c3966b921ca4f8fa174229764b5ab822d81b914a23385bdd55036588842e36ae646227672ca6a16180b78b1aacef27355e39f4257d91a8d143c27094a0fc548ab5a6c25af');
INSERT INTO public.saved_plans (number, saved_at, note, summary, format, content) VALUES (1, 1798204059.8791368, 'The first.', '{"window": null, "dags": 1, "changes": 2, "cost_unit": "USD", "predicted": {"makespan_s": 354.3, "mean_completion_s": 354.3, "cost": 0.25997333}, "baseline": {"makespan_s": 600.1, "mean_completion_s": 600.1, "cost": 0.21870933}}', 1, '\x28b52ffd64dd09fd1a00162b7d23308be6014042f5dd41fa9aabffd926627c063f87c98bd3e2ffdd6fdb1f98302222b8047100750070008f37ecfb0d6adfe292e5c91a5945e2bec3d2564d6bcf318e31af71cb63ad2d0600fb1b33c75f50d856cae299ef68d50207080d3bcf1a259c639a464916839db18d76e6a70cc8c644f5875ab9f514071b27aa33f03338d48ad2a862ffdbaaa94333336cc3c651f68c5b35d8d54e7cbfd19010d8ad22ce358c41b4b6185b20b0bf4efad815ad1470c4880df9794293d628cf64715287863ca3333c1e529d29db7a503c89866ba1870ee9e38d2c7e8356bd726453769e263c538d6e924fa73ba9257868a0f5900802049263d3e1f1b2ce4362c09ed3b5039d001b3f75d6eb0eb6d8433327daaf0d3647f11fbf18ae33f0339d6a2314e16ad95a1aec07bb210ebd744e618c2dc69adf48b6ea7faed3c752a0f4480df2da10ebbca25537ec7faa2f622b854842d697feb215f6a77f6ba4201ca679c33899387f2d51304c948efbc7d724d29586fd37ca31bab961cbd910970e2beb74b48a041185085b8c35444b24e4eb193f2e1522cc621af716e2256c515ac296f79a9234a7b46635a730ef3175e7a9c2ebaf68290d8813f2da205dc37e38b412ffc5fd46016b0f91b4c42d8c730a225fcbf8ab22cc5b967388b72888f7b2e3ad22533ec4b0b678e6c235917e5ec3be36261dab675ce7ba018090a8619954e6d0882828484192420750c23153781e1220a41c479214a59072c60814996064820a249420b1c2b470248f6eefd3de51b7b84cb8b09df284f6ac5f73e7eb34d356f84dec3047ee81dd87a19b6c0a3cda4c86262510b95c09c3f0119221d3f6dcc76c44ac82e401d246209ba73ac5ae299672bf3f9786f9202d5f397674bf3a21625bf6d494ea6cefd753139ca73ab8480544526c286770db63be489e50decf88904557815af6cec74ac48e98d315646f297ef618d113cee4e91a80ce1411a078329c8d25a0948696222b5a1032f55dbc34dc7c53639de1e7a80d6b28c52723c6cdcd5561412a2946c4f631661be3e81c13b62938b1f494330c0d7f28aeff8a964a59a0042d8b4288e358f6197b2bccb49dd922d7791dbb99ba544f615f4611f42d5fedab4d818682964961c538c523e018edebbf482ecbc07a36c57968a50ec0f71028cf33541d5dd9b33ff30fb7e7a1d18d14d08dba3a454d351c7d337f835cfd01ba86dcb2');
INSERT INTO public.workers (id, host, lease_ends_at) VALUES ('worker', 'host', 1798204061.094292);
SELECT pg_catalog.setval('public.runs_number_seq', 6, true);
SELECT pg_catalog.setval('public.saved_plans_number_seq', 1, true);
ALTER TABLE ONLY public.agora_schema_version
    ADD CONSTRAINT agora_schema_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.attempts
    ADD CONSTRAINT pk_attempts PRIMARY KEY (run_number);
ALTER TABLE ONLY public.bans
    ADD CONSTRAINT pk_bans PRIMARY KEY (history_key, id);
ALTER TABLE ONLY public.dag_plans
    ADD CONSTRAINT pk_dag_plans PRIMARY KEY (id);
ALTER TABLE ONLY public.event_logs
    ADD CONSTRAINT pk_event_logs PRIMARY KEY (id);
ALTER TABLE ONLY public.ingest_marks
    ADD CONSTRAINT pk_ingest_marks PRIMARY KEY (source_key, file_key);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (id);
ALTER TABLE ONLY public.live_runs
    ADD CONSTRAINT pk_live_runs PRIMARY KEY (run_key);
ALTER TABLE ONLY public.past_runs
    ADD CONSTRAINT pk_past_runs PRIMARY KEY (run_key);
ALTER TABLE ONLY public.plans
    ADD CONSTRAINT pk_plans PRIMARY KEY (id);
ALTER TABLE ONLY public.problems
    ADD CONSTRAINT pk_problems PRIMARY KEY (id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT pk_runs PRIMARY KEY (number);
ALTER TABLE ONLY public.saved_dags
    ADD CONSTRAINT pk_saved_dags PRIMARY KEY (dag_key, plan_number);
ALTER TABLE ONLY public.saved_plans
    ADD CONSTRAINT pk_saved_plans PRIMARY KEY (number);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT pk_workers PRIMARY KEY (id);
CREATE INDEX ix_dag_plans_dag_key_structure ON public.dag_plans USING btree (dag_key, structure);
CREATE UNIQUE INDEX ix_jobs_idempotency_key ON public.jobs USING btree (idempotency_key);
CREATE INDEX ix_jobs_plan_id ON public.jobs USING btree (plan_id);
CREATE INDEX ix_jobs_problem_id ON public.jobs USING btree (problem_id);
CREATE INDEX ix_jobs_state_created_at ON public.jobs USING btree (state, created_at);
CREATE INDEX ix_past_runs_saved_at ON public.past_runs USING btree (saved_at);
CREATE INDEX ix_plans_problem_id ON public.plans USING btree (problem_id);
CREATE UNIQUE INDEX ix_runs_history_key_run_key ON public.runs USING btree (history_key, run_key);
CREATE INDEX ix_runs_log_id ON public.runs USING btree (log_id);
CREATE INDEX ix_saved_dags_plan_number ON public.saved_dags USING btree (plan_number);
ALTER TABLE ONLY public.attempts
    ADD CONSTRAINT fk_attempts_run_number FOREIGN KEY (run_number) REFERENCES public.runs(number) ON DELETE CASCADE;
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_plan_id FOREIGN KEY (plan_id) REFERENCES public.plans(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_problem_id FOREIGN KEY (problem_id) REFERENCES public.problems(id);
ALTER TABLE ONLY public.plans
    ADD CONSTRAINT fk_plans_problem_id FOREIGN KEY (problem_id) REFERENCES public.problems(id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT fk_runs_log_id FOREIGN KEY (log_id) REFERENCES public.event_logs(id);
ALTER TABLE ONLY public.saved_dags
    ADD CONSTRAINT fk_saved_dags_plan_number FOREIGN KEY (plan_number) REFERENCES public.saved_plans(number) ON DELETE CASCADE;
