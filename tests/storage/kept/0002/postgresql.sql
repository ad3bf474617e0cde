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
INSERT INTO public.agora_schema_version (version_num) VALUES ('0002');
INSERT INTO public.attempts (run_number, dag_run_id, map_index, try_number, platform, config, written, resized, option, out_of_memory, predicted_s, low_s, high_s, demand, cost_per_hour, cost_unit, baseline) VALUES (6, 'tonight', -1, 1, NULL, '{"tier": "s"}', '{}', true, 's', false, NULL, NULL, NULL, '{"vcpus": 4.0}', NULL, NULL, NULL);
INSERT INTO public.bans (history_key, id, banned_at, reason, option, cores, memory_gb_per_core) VALUES ('e829e7e532b22f7ff8d879f30fc89bb5', '04d2c55c2f17c8b28f41996b61875f68', 1798200924.1868398, 'out_of_memory', 's', 4, 2);
INSERT INTO public.dag_plans (id, dag_key, structure, assumptions, created_at, format, content) VALUES ('694a950e9d6843d1b27e93309335f86b', '0b325fec86edc0b20cc9a5f9b30a8800', '5ad294ceaafdc77b214a32d379a17f85', '42cff7f32c762e034e8ceaad078de96b', 1798200924.2355971, 1, '\x28b52ffd24021100007b7dd194f27a');
INSERT INTO public.event_logs (id, stored_at, complete, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed, summary, out_of_memory) VALUES ('log-6f0fe5bdd8d27f6a5d19a29eafa48695', 1798200924.105386, true, NULL, NULL, 2, 2, 4, 100, NULL, 1700000100, false, '\x41474c4f470128b52ffd64750465130056e05a1f6067eb808333ec8c2fd13a860c3fbf45c4ee8620afd1eee791da000c8270384f0050005300e9fd3e2e36604d2c4376ac29b7c332cbed62a2a4d20f8f40196e6c9b444bc2f7b5c5c69dd78a9e8811fbcf0d3e6f31ac68f6c34b948e941095aeeeb1df8e4ca2448e7428a9d23de6cd0a4df4424f46cd28246a2462d1efe1e738d837c3d790e1e29597db77c718c78a44e97a17a9b219b16e1f6d7e8f6da146dafe23a9ecf76b9bd6a263969d66c54bb4042445e5e151b8ec244afaad64a87c7f8e36434d54cd016bcb9a9d99858870254a8915ecb7c5c5d013b1b76d541e1e01c3f41df7c2870fff2fc3d4c0fc410342080503661cd3448665591645511494389101a594525250e98f7ac21bdb0f70ec2c17b7e97bb3e6038dd6a253b9e084baf37a0db5799a03295100884a12010521200801204949aafced3c16ed1d0473a9929f7504083791c19014dec5b7b4c1cfba40b9354d74fce3fb081d4b386312a55f1c1a83aecfb6409df51c70a8712d626886462648410a0a690c4002621ca2d10e12600492943b820a0b92d4d87f3603e142e05451b14875403924244f5488dcadb447741c09b12f52a4f89046146da900b889128ec635697cd5642eee3b2f05d448e518232d8f00e16db625951508b86334ec884be330de12b55d3333de1964c4d41ca20016166bda93621be5976b5d3ab126668c395544be7dd042cd55d1334ce69f81104e1c9461ce1be50cb585660e24d0452b58c3db30c7db28e3a9f3571d334c1a8fde1676f0e75f83f5f2892535437e74b635b59e9e04e220cce4bdfc6445e812c244cadf89ac930f4f9024d12270415cd384a4dfa4d542c3b7cc97aab1f5cffd8cb22c89abe69e4d10', false);
INSERT INTO public.event_logs (id, stored_at, complete, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed, summary, out_of_memory) VALUES ('log-890614641ef8719d0b8150917a93a63f', 1798200924.1307607, true, NULL, NULL, 2, 2, 4, 100, NULL, 1700000100, true, '\x41474c4f470128b52ffd647404751300b6e05b1f6067eb808333ec8c2fd13a860c3fbf45c4ee8620afd1eee791da000c8270385000510053002abddfc7c506ac8965c88e35e5765866b95d4c9454fae11128c38d6d936849f8beb6d8b8f35ad1133162ffb9c1e72d8615cd7e7889d29112a2d2d53df6db914994c8910e2555bac7bc59a1895ee8c908cd37a390a8918845bf879fe360df0c5f43868b575e6edf1d631c2b12a5eb5da4ca66c4ba7db4f93db6851a69fb8fa4b2dfaf6d5a8b8e59769a152fd1129014958747e1b29328e9b792a1f2fd39da0c3509ebb939606d59b333b31011ae4429b182fdb6b8187a22f6b68dcac3236098bee35ef8f0e1ff65981a983f684008a160c08c639ac8b02ccba2288a82122732a094524a0a2afd514f7863fb018e9de5e2367d6f168dd6a253b9e084baf37a0db579cab13f0752a200109524020a4240100240929254f9db792cda3b08e652253feb322140b8890c86a4f02ebea50d7ed605caad69a2e31fdf47e858c2199328fde2d018747db605ea046fa8612d62ca0c8d4c90821414d2184002621ca2d10e12c03392143c830a0b0a5263ffd90ce042e05435aec8624038f491fb53c8daadd98b364e40acfd28923da41e8a5891d4b889128edcb5657cd1745c88773628927f8d943ca207bfd926ab0c41a88e62c3401c1b87c396a8cf5a9cf1ba2023a6e61005b03058d396140b2917b976d2493537e31ba921f26d83466ac68a9e6132ff00423c714886e5bc5135d462948991902eda42b99d02ec8e427cbcce5bf5cea0d63896b1b083877f18f0cb27756a8638e9cc6a763d0d09444398ce7bd7c969a223841729bf236459be3ac14cfa469087a3a60949be29d682ceb7d897a9b1f1a7f804a80c8aab48e55138', false);
INSERT INTO public.event_logs (id, stored_at, complete, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed, summary, out_of_memory) VALUES ('log-97b1240f43497ccc0f23915b54102f60', 1798200924.1494575, false, NULL, NULL, 2, 2, 4, 90, NULL, 1700000090, false, '\x41474c4f470128b52ffd64730475130066205b1f6067eb308333ec8c2fd13a860c3fbf45c4ee8620afd1eef191da000c82703850004f005300ac8a65c88e35e5865866b95d4c94543ae20d28c38d6d936851f8beb6d8b8f35ad113212a9d13fbcf0d3e6f254a47026078d1ec8897a8b5e854babac77e3b32891239d2a1a44af798372f54d10b3d0f029960f47bf8390ef6cdf03564c878e5e5f6dd31c6f12251ba5e46aa6c4eacdb479bdf635bdc8db4fd4752d9efd736ccb2d3bc78891680a4a8443c0a979d4449bf95072adf9fa3cd501395deefe3e282cf8d016bcb9a9d99958830f182fdb6b8187a22f6b68d4ac41b6098bee35ef8f0e1ff65981e983f784008c150c08c637a5896655114454189131d504a29250695fea837b6efd8592e6ed3f7660df27d6048d4088dd6a253c96085baf37a0db5799a022951054425498082101084504852922a7f3b0f467b27c15caae4675d1608106ea2c32131bc8b6f6943f9591328b7a6898e7f7c1fa1630a674ca2f40c4463d0f5d912a8b30270a85131536684462668410a0ad318500231ce0c5d0712a0d44dea1d398505496aec3f9b01e12350faed58a438203d74d2e5544477ffda98719c0ef92f5224f021a22852a9b3dd64c011e9aa157cc0005c70779291950a8dd41e2d874eb221550241be7e71c356996c3cb02b28cdd6be8c6b80ba9a1aea0a6a018ba6b5145dae96b83651ed2cb4d9645c37dd4e3eba1026f5244a9c6182b97a423571d70cbcdc7a66a82d50d2110921d4f2efef4647462303770def1830e75073436651fa8c51de0e1c4ba060a2ff989b662f3c69fe032d74bc83f7644094aa44404afc1279960c97f788248808c32cd308cd20046adb662d0466cb26b10a2759f75467530512799957', false);
INSERT INTO public.ingest_marks (source_key, file_key) VALUES ('e880405d63bc3ebb367b3d944bdfc687', '3c372ee8ea9001e83f74fe88f3a45d56');
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('133676a6c346400999756969fd3104be', 'done', '98ac77584aac4e268b6eb3091f4b6258', '3d8f787fab9a479784ffb162ce254dc9', 'done', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 1, 0, NULL, false, NULL, NULL, NULL, NULL, NULL, 1798200924.263669, 1798200924.268871, 1798200924.274627);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('7b6a2df408a64f1d93b588ffe6fc7499', 'failed', 'e3cd15d31c1f43b18549ec250d210c26', NULL, 'failed', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 1, 0, NULL, false, NULL, NULL, NULL, 'bad_input', 'It was refused.', 1798200924.279944, 1798200924.281613, 1798200924.287682);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('be668d72ac46434490db8a82880d6051', 'cancelled', '7f11e86b0a26485ba9bfc1ad347b4c6c', NULL, 'cancelled', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 0, 0, NULL, true, NULL, NULL, NULL, NULL, NULL, 1798200924.291638, NULL, 1798200924.296628);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('297f6125a2dd4831b6c62b8038383520', 'running', '3bd60da64b824b91a090bb3a2500b619', NULL, 'running', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 1, 0, 1798200925.305605, false, NULL, NULL, NULL, NULL, NULL, 1798200924.303792, 1798200924.305608, NULL);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('f6c080edcf69440191fc3e7c0d1219fa', 'queued', 'aacfce0cb2354fe398985b6f7e64576d', NULL, 'queued', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 0, 0, NULL, false, NULL, NULL, NULL, NULL, NULL, 1798200924.313818, NULL, NULL);
INSERT INTO public.live_runs (run_key, dag_id, run_id, saved_at, version, format, content) VALUES ('5c6eb5b2bf5f856764c888da95a8a569', 'nightly', 'tonight', 1798200924.1893313, 0, 1, '\x28b52ffd24021100007b7dd194f27a');
INSERT INTO public.plans (id, problem_id, created_at, format, content) VALUES ('3d8f787fab9a479784ffb162ce254dc9', '98ac77584aac4e268b6eb3091f4b6258', 1798200924.275559, 1, '\x28b52ffd643f091d1a00366a7a21404bf4796b052a1bca6a954048fbf30adf3387674e49d803edafcb7465d231cc996e0072006f00edd746deb1ef2fa885ca431428eb6411cefd064b7b35cec1b7bcb6c0e629b039c71a40ec5fccfcfc02c2f66a8103848e9d679d9cf796a64910d662676c1f3bf35385641fa7fa4bbd1e83c98b8d9dea0afc0c2ef5a274aad8fff66aead2cc0adbb1f1943de35e2e76b513df5f34234d5b18e7586b0a23f6d7491f3ba297029e14cf427e9ed2a475ca5359acd6f190e7e30a7f0e55a7cab61e88c879b8567ae950ffdcc9e237e8d52c4f5665e8a9c253d5e92af9743aa49c8ac703cd8968d64311040828c8aac3e1659d8762c09ed5b5039d101b4775d6eb0dbd98d6587b696627eff08ce1ba024713624813ae8dc614171bc66e864b2fdf4b5a6bac35e77792bdfaa3ebd481259272504ef2da0c0b3da25777ec8faa279e5e0a0d47d697feb217f6a77feb9430d0e2bc599e449e43872096e59190fb3fb041a4271dfbef949fe9e68e2d67335c3658596743afc67b010d05c63909f97ac6914b85c6c296e641c640a42989439a02a14b10f712d730f792053ea60e3d45787df6584a039e29797d90af633bb8c410ffc4fd45417390411cf294e5bd84c9d72afeaec60215f61e039584813043deab3165c296e612d14cbca6d111ecd8d73e483fd533ae935d9ba727808aa8519d44c6191291a02029480ae950c2315379071220a420079218a59472c6088a4c30334105e5142b28160e208af93a9b23dad62bf631002807b4cf6a69f6ed9bd4531fd900f3f3a2bfc7faff1b23c3a1b3097725b9e14b2ec398ecb98eb219448539fb8bfd2bf1b460d8ed6569d2afcba5606912be15819df02fb58910972529751d4b55be049bb3eda614698a88c0866e06c150ccc0e9e9c51bb9d05174dba864ef0e585cec40464ec1d194a28a07ed9f7829413b9f9da7301e0589e17c2c03e5351015a16c81dbe9466a6f98f24d191a835c991bf46a8c4fc07446145a5d4c49f091fa4444ce7ea27c6ec239752656ec733c63f60617d458e24f585d48edd38989655b122bbb19c12b1898dbe502ecc4a2ec9172ccae3822250943ea134ceb610e7d6595ddb8a9ec0a6136e2af895b38d67cfbd550d653003a9c40229e4dcd23bb5ac569cb1ce5a346a95a93fa3747356c1415428e2bd2');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('98ac77584aac4e268b6eb3091f4b6258', 1798200924.262121, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('e3cd15d31c1f43b18549ec250d210c26', 1798200924.279325, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('7f11e86b0a26485ba9bfc1ad347b4c6c', 1798200924.290773, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('3bd60da64b824b91a090bb3a2500b619', 1798200924.303149, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('aacfce0cb2354fe398985b6f7e64576d', 1798200924.308374, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (1, '199bfcddb5987b01e076a212ebc95a04', 'acdd04acd9ede967d25eeb3fe6a18e46', 'nightly/index', NULL, 'log-6f0fe5bdd8d27f6a5d19a29eafa48695', 1798200924.1150773, 'm5.xlarge', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (2, '199bfcddb5987b01e076a212ebc95a04', 'cdbf22059090ba738c7d09e8654fd9e8', 'nightly/index', NULL, 'log-890614641ef8719d0b8150917a93a63f', 1798200924.1370382, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (3, '20a72e7a9ff818f0ffb265e80217b10c', '4aea5cfd5275f386e45315e5c5c71b13', 'nightly/report', 'first', NULL, 1798200924.1519992, 'm5.xlarge', 4, NULL, NULL, NULL, 900, NULL, NULL, false);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (4, '20a72e7a9ff818f0ffb265e80217b10c', '3287493b9d7a999376f92e53dacace02', 'nightly/report', NULL, NULL, 1798200924.1519992, 'm5.xlarge', 8, NULL, NULL, NULL, 500, NULL, 4102444800, false);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (5, '90b2b1ffe747dd9c88501a0b63be3eb0', '6349dccca0664d93aec0790d45673de4', 'Café \u0000 \u005cu0000 ''x''/任务', NULL, NULL, 1798200924.1639256, NULL, NULL, 2, 4, 8, 60, 1.5, NULL, false);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (6, 'e829e7e532b22f7ff8d879f30fc89bb5', '55328c958399e5f8c2ca621745ee390e', 'nightly/score', 'nightly/score#1', NULL, 1798200924.1774886, NULL, NULL, NULL, NULL, NULL, 30, NULL, NULL, true);
INSERT INTO public.saved_dags (dag_key, plan_number, in_force, format, content) VALUES ('0b325fec86edc0b20cc9a5f9b30a8800', 1, true, 1, '\x28b52ffd648c041d0f00e6584b2130696607c35226f02034b4da04252215f91d9eace2394390d73c8f61d0858181303f004200420074dafa7804dcf90baad846c8a30383786c9d7bf47724703502db64addd620708e54cbaa974089bfd1e4faf93a573333efac292114ab58f9ff58b78a5e71701b8260bc6c1f651c958f107c5b0701b86322e1e3b0999306d33741eb5a75452f11937f24825a5563c36d8a6e6bece3c3a556e2f8af4180005c062da7ed124f47074458b3503b6b6d84a4abd23df26412f7aa033526b8733dee1dca539e9a367591cdb75be04d5422815d1108566397aaeb8c7df46b24bdb19db9a6e931d49153421dc4e04cf05080a1e9fab750c191f3c3041a4b97438a68cb798329c5b8fb5e4567b0b49ab3de8285e3aa1cba12d4db25996005999b60bb33d5ed14c624d1197260ca8e50e1645a8012147489aa1c8a890690c70020986a8f41220a5180146a118661414180134d14c8479265aac190c43104e6675db01fb823e42bd2c0e9ebadb93390fbade917645ec335432e8784cc578caf726821055840a6ac66c37acd29da6a05220915214f260d413e456ca585268892295817f34d4a8a14851c3165c4d735b3b0d301f72f818d697ad218eb49121f70394d8ba73bf2d8979c8e2cf0710cb77f6b9225fe38bfaa7d54822ee8f8a23ca944c5dd008556f161e67');
INSERT INTO public.saved_plans (number, saved_at, note, summary, format, content) VALUES (1, 1798200924.2412927, 'The first.', '{"window": null, "dags": 1, "changes": 2, "cost_unit": "USD", "predicted": {"makespan_s": 354.3, "mean_completion_s": 354.3, "cost": 0.25997333}, "baseline": {"makespan_s": 600.1, "mean_completion_s": 600.1, "cost": 0.21870933}}', 1, '\x28b52ffd643f091d1a00366a7a21404bf4796b052a1bca6a954048fbf30adf3387674e49d803edafcb7465d231cc996e0072006f00edd746deb1ef2fa885ca431428eb6411cefd064b7b35cec1b7bcb6c0e629b039c71a40ec5fccfcfc02c2f66a8103848e9d679d9cf796a64910d662676c1f3bf35385641fa7fa4bbd1e83c98b8d9dea0afc0c2ef5a274aad8fff66aead2cc0adbb1f1943de35e2e76b513df5f34234d5b18e7586b0a23f6d7491f3ba297029e14cf427e9ed2a475ca5359acd6f190e7e30a7f0e55a7cab61e88c879b8567ae950ffdcc9e237e8d52c4f5665e8a9c253d5e92af9743aa49c8ac703cd8968d64311040828c8aac3e1659d8762c09ed5b5039d101b4775d6eb0dbd98d6587b696627eff08ce1ba024713624813ae8dc614171bc66e864b2fdf4b5a6bac35e77792bdfaa3ebd481259272504ef2da0c0b3da25777ec8faa279e5e0a0d47d697feb217f6a77feb9430d0e2bc599e449e43872096e59190fb3fb041a4271dfbef949fe9e68e2d67335c3658596743afc67b010d05c63909f97ac6914b85c6c296e641c640a42989439a02a14b10f712d730f792053ea60e3d45787df6584a039e29797d90af633bb8c410ffc4fd45417390411cf294e5bd84c9d72afeaec60215f61e039584813043deab3165c296e612d14cbca6d111ecd8d73e483fd533ae935d9ba727808aa8519d44c6191291a02029480ae950c2315379071220a420079218a59472c6088a4c30334105e5142b28160e208af93a9b23dad62bf631002807b4cf6a69f6ed9bd4531fd900f3f3a2bfc7faff1b23c3a1b3097725b9e14b2ec398ecb98eb219448539fb8bfd2bf1b460d8ed6569d2afcba5606912be15819df02fb58910972529751d4b55be049bb3eda614698a88c0866e06c150ccc0e9e9c51bb9d05174dba864ef0e585cec40464ec1d194a28a07ed9f7829413b9f9da7301e0589e17c2c03e5351015a16c81dbe9466a6f98f24d191a835c991bf46a8c4fc07446145a5d4c49f091fa4444ce7ea27c6ec239752656ec733c63f60617d458e24f585d48edd38989655b122bbb19c12b1898dbe502ecc4a2ec9172ccae3822250943ea134ceb610e7d6595ddb8a9ec0a6136e2af895b38d67cfbd550d653003a9c40229e4dcd23bb5ac569cb1ce5a346a95a93fa3747356c1415428e2bd2');
INSERT INTO public.workers (id, host, lease_ends_at) VALUES ('worker', 'host', 1798200925.317508);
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
