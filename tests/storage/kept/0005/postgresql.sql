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
    baseline json,
    sized_itself boolean DEFAULT false NOT NULL,
    trial boolean DEFAULT false NOT NULL,
    last_try boolean DEFAULT false NOT NULL,
    memory_failure character varying(16)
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
CREATE TABLE public.calibrations (
    run_key character varying(32) NOT NULL,
    expires_at double precision NOT NULL,
    sizes json NOT NULL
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
    out_of_memory boolean,
    work_s double precision,
    waiting_s double precision,
    core_seconds double precision,
    scales boolean,
    stages integer,
    task_seconds double precision,
    driver_s double precision,
    spilled_gb double precision,
    gb_seconds double precision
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
CREATE TABLE public.lessons (
    history_key character varying(32) NOT NULL,
    history_id text NOT NULL,
    digest character varying(32),
    learnt_at double precision NOT NULL,
    content text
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
CREATE TABLE public.submissions (
    dag_key character varying(32) NOT NULL,
    submitted_at double precision NOT NULL,
    format integer NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.workers (
    id character varying(32) NOT NULL,
    host text NOT NULL,
    lease_ends_at double precision NOT NULL
);
ALTER TABLE ONLY public.runs ALTER COLUMN number SET DEFAULT nextval('public.runs_number_seq'::regclass);
ALTER TABLE ONLY public.saved_plans ALTER COLUMN number SET DEFAULT nextval('public.saved_plans_number_seq'::regclass);
INSERT INTO public.agora_schema_version (version_num) VALUES ('0005');
INSERT INTO public.attempts (run_number, dag_run_id, map_index, try_number, platform, config, written, resized, option, out_of_memory, predicted_s, low_s, high_s, demand, cost_per_hour, cost_unit, baseline, sized_itself, trial, last_try, memory_failure) VALUES (6, 'tonight', -1, 1, NULL, '{"tier": "s"}', '{}', true, 's', false, NULL, NULL, NULL, '{"vcpus": 4.0}', NULL, NULL, 'null', false, false, false, NULL);
INSERT INTO public.bans (history_key, id, banned_at, reason, option, cores, memory_gb_per_core) VALUES ('e829e7e532b22f7ff8d879f30fc89bb5', '04d2c55c2f17c8b28f41996b61875f68', 1798565445.11045, 'out_of_memory', 's', 4, 2);
INSERT INTO public.calibrations (run_key, expires_at, sizes) VALUES ('e9a52bae8be983b67e115b792330ee27', 600, '{"score": "s"}');
INSERT INTO public.dag_plans (id, dag_key, structure, assumptions, created_at, format, content) VALUES ('d5e9b05910e2451babb5aaffacbcb491', '0b325fec86edc0b20cc9a5f9b30a8800', 'd14c374e8beee6d73cf2bf76f672a1b1', 'these', 1798565445.198113, 1, '\x28b52ffd64d90dad270056fcab24206bca03989bd9480c5894dc45a4db0421ba0cc224e3618e7cdf57dfe95188010003501a9b00a200a100b85b64beb51542fa5152b442bca8e437de660cb3c597aa13cd36d29ff07decb3db5339a37ffceb3fdfdac7d8e163ebf84e0f5bf1958b2b575b4d98beb519764b30486df95b7cafdc2d11a12ee35b8b4a2ebacd9969a3ce6e114941a4be6fe54b238bd2487df3051991baf5d1498d6f85dd1665599cd477729b63b77e78acb8a57ecb29ad125fb55b3b3e52c920f575b88ebb491d6543a4ae3c3624ccb1489db55670ae0c533fd9958c66cbe24fe914734c4a1e9326ac4060805195250963b612744525b5dee8e6dca22c93db5a794b6d9f31ebedc63ccce22c4eae8ac9be8322877110cde35cb4bcc72cca1220f537286a37a771cfd328cbcfcbaa70a2fe563784f23888ebbe835bddaef7740bbb6b9fd1900574eaf39ae233fc76eb81840549f384eff40c89a14f0eb7727d4be208a12c7fa753524fafd5747d81a5db108c94fbc306f1a23b5d796cd448658381dee2febaa25b223e96969c34270f2ca15f0e134565bd95b08736d7fb08d01d7fa964c964ff9afea9843d431630c5e6ba60d4d940c202839eb25c99b587d26200e761b724be2f59bdacfdf5c0ec619ff1cc568a3a305ce93fc52efb85c2db7cd92b58c52cb16ca5b0cf4ba9a87c903761f813989258eb13462ba38dca2e968caacc3ebe7942e6ecfa940a6cc0a4b7d50a910844ea3bdd5fe0b6f2bdde2d114944a2e6b9892111790ee23d0cf31e0872ce3dd7444fc3285103354a033d3f154e5f81754e01282da78f182d0fe1fc17f61907d6831a44d3b887795e0345d8d6eb6d8b3c0501bde73551f35ce340ef51de0d5220c7bc85e9aa69a96d85afa5bef852a9d88a337cc72b0ed6afdb8f913a625cb3288b63beb23e1d8a63310773957a0584a1b24f5159e10b9a9d88829c2320263ec61bf7145080efa871194308b1191191244932ac014002428c19b3ba011280d32807c31c530421824c8d88880423452933c9708a892d1de6dd06373a5577cd4ac177b65492acb00187b2395aa04101b0f09894e1e18352a32837b4f702e16cf513e1936b0009c82cbae4ecc437c8f3243da117418a8d8e07ff492d39740ba906800c9b5796008174072f50192d724902d8e1631528da045e23e04b1ff1020d5a24f05c55e0aa32e5a045d62c3c5c18c6de4a9f314f1edc4086a5528fda811456e78e41435618b365229227c225558d850be5c97184b0201739b51a120175c405899083dac1b8d30789a3d8f9c466f5bf78b22985df42468400377408ba2305b64f388ef57aea0063dcebb0735ce7c3388a2de7efecbf98eb50a41b2c22f3b734ee5e0c9d17584b5b10eb5db4cab26fc3c60bec46b19d9bbdcab23b0dad69976c8cf2aa98c15b5143d64c94347f876c9296f64253a351b1494acf4c45c915b74e06a04706a8ab598ac126563ba52cbd29ae761e1cd3a3290fc634f7165d14e0c6637f46fc9824d940cfaa044f6804eb386b6bf00bac3cc429a5911612a7b5ac8eaabb2df9cb537a44f309234c905464db836d500842ed547c563e118a2b0dd1f6fddc4872018e3319341b46971eade61404d2cfcc71e0ddda4b8650dc0b482f007dbdb7adbd08a51c822e5e70d3814e1ec14271ad7d01704beccbec02bed25a309554680c177d730f65ef2a7906ce62eaa189c5d0e7c6d3182d16cbc84b5f3b4532b4661baf6fa2d6350a7d887f46c698a3f9dc10d5a1304bc0a87964d60f907d1ed5e344f420970278c694f9');
INSERT INTO public.event_logs (id, stored_at, complete, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed, summary, out_of_memory, work_s, waiting_s, core_seconds, scales, stages, task_seconds, driver_s, spilled_gb, gb_seconds) VALUES ('log-6f0fe5bdd8d27f6a5d19a29eafa48695', 1798565444.9234881, true, NULL, NULL, 2, 2, 4, 100, NULL, 1700000100, false, '\x41474c4f470128b52ffd6454062d180026a76b1f6087dbb045286e4a23a2d28fb4b5d08ac0fe0400e7bd7136bbc509380c83716000640062004f3a5d0711d26d410405df9b93bd2e1105bddbbf651d9b0c5db78c57ee5aa8d26df61025057dd10a52ed6265102118ae9feb31eebb2ccf116da3ffbbdcd316b58d5e5f3444c990d241414fd6f8b59f428407433224a8206becbd8d64b43a4784499224282d22054a292524a1a03fe90c5fac2fc0d659d8d395efcdcc3742025102368f6ecf3e06037faf6bedd63d3e7761face58b16d2042d6fa40057b1b65fa64effb5b0b4a48020092f1832869bf2129d8ed1765d67a4ce93abd8d86082190120517016dc9846f75e9066dadc63065b50e7dbcad7d6e83dcc530cff17fed9f63cc705688d23f168b9de7b31aa4b3fc3207bc947b7dd5d23cb7204a691bfcbadeb2ce11ad2f65145cb402c5f96c5bddbb67ff55712ad89b53a04321e158c53811291008042209eb4b19e71f2e9d11edeb57b061cc5aba62eb56f9b22a7d1733db68b7f755ecff5abf86b13b3f6aad936a1dfc646f835b3d9691eebbb476c9b44482842800070541069243e1702800200941055f1b0d8ff54ec30c15dc4759c13945a4502089672f8096a88125520889894c908224853406400242182ab21e1280b39192e614343333dac214f69fcd800ef03a9a1c5a30d648441f38abd2508d4a1d456a20e7b37fbde4cded66707000c322446bee9d16bc20c874940a8c4d5ccacec397b569923612d092bd2e2d04b987dc41c619ccb3363f452d6b2a6f6722e939d3d49693947ab0531d45a247a12d4921dbe6a979560fc318a65d8b68a6b95e203e0081f1818ce3cb6045c29ccf8ef10817876a7c621984789655e596df369c8894d1addabe0ebcfc251ad108c12a592bb00bf48eada4a85845f145c3cbbb9821838a328078c80769ea202a53c82871fe9a8e8ca3678ca5c70327a2a7991a24418bdcf780b9dd03e7760cd96b71d5c52cbba6b6430b1bf8e34186f756dc3a0b67ee14116b322823be9c86edf208183dc3c4b77b5881e33bef01d1560aef740b890a1118c7469b84806d9e6d9da3369cc46a9ce6091e6a59b678553bc37b70', false, 100, 0, 400, false, 1, 320, 20, 0, 879.8828125);
INSERT INTO public.event_logs (id, stored_at, complete, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed, summary, out_of_memory, work_s, waiting_s, core_seconds, scales, stages, task_seconds, driver_s, spilled_gb, gb_seconds) VALUES ('log-890614641ef8719d0b8150917a93a63f', 1798565444.985774, true, NULL, NULL, 2, 2, 4, 100, NULL, 1700000100, true, '\x41474c4f470128b52ffd64530635180006a76b1f6087dbb045286e4a23a2d28fb4b5d08ac0fe0400e7bd7136bbc509380c8371600063006200e9741d4448b70511147c6f4ef6ba4414f46eff96756c3274dd325eb96ba14ab7d9439414f4452b48b58b95418460b87eaec7b8efb23c47b48dfeef724f5bd4367a7dd11025434a07053d59e3d77e0a111e0cc990a082acb1f73692d1ea1c11024982d22252a0945242120afa93cef0c5fa026c9d853d5df9decc7c2324102560f3e8f6ec6330f0f7bad66edde37317a6ef8c15db062264ad0f54b0b751a64ff6bebfb5a084240020193f8892f61b9282dd7e5166adc794aed3db68881002295170f10409dfead20dda5a8d61ca6a1dfa785bfbdc06b98b619ee3ffda3fc798e1ac10a57f2c163bcf67354867f9650e7829f7faaaa5796e4194d236f875bd659d235a5fca28b868058af3d9b6ba77cffeabe254b037a7408742c2b18a71225220100844920409eb4b19e71f2e9d1bc6aca52bb66e952fabd27731b38d767b5fc5feaff56b18bbf3a3d63aa9d6c14ff636b8d56319e9be4b6b974ccb7dfd48901005e0a020c84072281c0e05002421a8e06ba3e1b1de6998a182fb2843a4e09c22522890c4b3d7960c8096a87125620a89894c90821414d2184002421c2ab20e1240b39192e718343333610b53d87f36033f07103a5b39981afa635b909f0e60d137a86a01c6841976e493c51ee6ce759f7119ffc9e043c2b8c42cca3bb0825093c8353190bd059375d5b06994344b73dbac006c7d5007c166149895e5532ab2528cbd2812236712dde2bc52560b56354950a54732eb7c0e4fa3c3a061acebb3cd912bccc5af41821f08e3b821ac4b9ce4df9926e1b930b17f2eb36a9e7c54f5e8c98d3222363a808ba56e8bc5a24d060556b1240db52078ec408a6194855cf452cedadc8c28cd4cf6900cf2a83555a385f5f0a9695a312ecf80995e479c9aeb338948f78bc1c1999dc366760e9b21d767ab8b597e4d6d2f1676f0f77ba67e6b4a9d15a7708a916aa69665bac48bb5fe18097a2c42983b1181c9406f1582b6f42875b2d2c4a29ba8a8414272b5e1b6b37c3b7d7d35467f2c5e6f96c55415539b2ba0', false, 100, 0, 400, false, 1, 320, 20, 0, 879.8828125);
INSERT INTO public.event_logs (id, stored_at, complete, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed, summary, out_of_memory, work_s, waiting_s, core_seconds, scales, stages, task_seconds, driver_s, spilled_gb, gb_seconds) VALUES ('log-97b1240f43497ccc0f23915b54102f60', 1798565445.0306315, false, NULL, NULL, 2, 2, 4, 90, NULL, 1700000090, false, '\x41474c4f470128b52ffd6452064d180036676c206069db98c0286e4a23a226465a5b6ecf09e26f183833301d8d1407601084c301610063006300dd165450f0bd39d9eb1251d0bbfd5b166173a1eb96f1ca5d0a55bacd1ea2a4a02b9a41aa5dac0c22c4c2f5733dc67d97e539a24341df46ff77b9a72d88d22109a865f4baa2215aeb31053d59e3d77e0a111e8774485041d6d87b19b968758e0a01282da2044a2925a440417fd217ebb37516f674e57b33737c2b14205ac0a6d1edd9e770e0ef75adddbac6e72e4cdf192bb60c44c85a1ba8606fa34c9fec7d7f6bd95e48020092f1832869ff2129d8ed176594aed3cb68881002295150f1a4d375102101af2db9f0ad2efda0add518a6ac16411f6f2bf7b90f7217c33cc7ffb57f8ef1c259214adf502c769ecf7a90cef2cb24f052eef5554bf35c5a06bfaeb7ac7344eb4b190515cd40713edb56f7eed97f559c09f6e612e8301420ac629c09040281489224090beb4b19e71b2e9d11edeb57b061cc5aba62eb56f9b22a7d1733db68b7f755ecff5abf86b13b3f6aad936a11f8c95e06b76aec22dd7769ed926989040951000e05410692c3701c06002421a8e06be3a1b1de6998a182fb28430083738a2891400a9e058096a891255288a44426484192421a0340024218a2320f12a0934d8973ca9999196d610afbcf667c0ef03a480e6931bbc88d1f905148286b09c7ec3418f2d97f5feee9766372f20066198842b8182d5a4610942845191b7997ebc3b58cd3816e24a045f574b930722fdc0e71e7119c95f55312652592f915c99e33696d2949298e21544d1283d35b52609e304ff81068d8fc1a4af3e19a2ce20128290f889cca06cb117b79f686c67051b8e22fc970c793c954871c898651c531ba0637d01197c6a26f1a1d0ad5c5f5c3c287b19314e65ec2b3fa79f9d60c4cbd0c60ce40f1700992a883a70c21a3c489d264521c987152de7a39d940668e48caa17ec0b81c0262e60c8ed5ebbcd6f6bc9306726f0bcb67cc65e93d66cd5f52d6d5443430b1659c2a97c26e358aa2e798f804b48ec0f5dbdb27a2597af9dd2d245a88445c9930d32442723517b493a2964c726ad8944d3d95425501cfe9b76d', false, 90, 0, 360, false, 1, 320, 10, 0, 791.89453125);
INSERT INTO public.ingest_marks (source_key, file_key) VALUES ('e880405d63bc3ebb367b3d944bdfc687', '3c372ee8ea9001e83f74fe88f3a45d56');
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('8dc646baea4d4cc9bd5e234e041be323', 'done', 'e21831bb21464508808d1dab5a3f36bc', '9f960560e4a842a5aca2f825d9b48370', 'done', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 1, 0, NULL, false, NULL, NULL, NULL, NULL, NULL, 1798565445.234136, 1798565445.242417, 1798565445.251912);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('1bb7d988feec4d9693b04ca07c1fc403', 'failed', '78cf85defb4d4dad9151c6261cc350d7', NULL, 'failed', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 1, 0, NULL, false, NULL, NULL, NULL, 'bad_input', 'It was refused.', 1798565445.260638, 1798565445.26636, 1798565445.268968);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('db9df97903724ab38bb96fb8223431e5', 'cancelled', '2df05d2c21b94a3bb947c36d271c22ac', NULL, 'cancelled', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 0, 0, NULL, true, NULL, NULL, NULL, NULL, NULL, 1798565445.274964, NULL, 1798565445.277008);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('985be8585ded4405837434bb900ca993', 'running', 'adda9d0b36fe473db7613ffc00d0ec27', NULL, 'running', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 1, 0, 1798565446.291242, false, NULL, NULL, NULL, NULL, NULL, 1798565445.287241, 1798565445.291246, NULL);
INSERT INTO public.jobs (id, state, problem_id, plan_id, idempotency_key, body_sha256, attempt, lost_attempts, lease_ends_at, cancel_requested, fraction, objective, lower_bound, fault, detail, created_at, started_at, finished_at) VALUES ('699bc915fb7b4f498b5597895adacd3d', 'queued', '66e959c9279c46bc91eba471da766a9a', NULL, 'queued', '0d9139f814006dd6b6d75ad059c83c4538af93c3cf92cebdbfed70df1788a3e9', 0, 0, NULL, false, NULL, NULL, NULL, NULL, NULL, 1798565445.296704, NULL, NULL);
INSERT INTO public.lessons (history_key, history_id, digest, learnt_at, content) VALUES ('199bfcddb5987b01e076a212ebc95a04', 'nightly/index', 'a5c0e8e42e55a0aae55813e89b08e5b4', 1798565445.0189664, NULL);
INSERT INTO public.lessons (history_key, history_id, digest, learnt_at, content) VALUES ('20a72e7a9ff818f0ffb265e80217b10c', 'nightly/report', 'ade0b3ad5664323f6dc62fe6739142d8', 1798565445.0634007, '{"task":"nightly/report","traits":{"serial":{"value":-3.5704065801205767,"weight":0.3324223484922014},"cache_cliffs":{"value":0.007373290450644997,"weight":0.07846426083938579},"spill_cliffs":{"value":0.029920840502994202,"weight":0.07120218393205614}},"families":{},"workload":null}');
INSERT INTO public.lessons (history_key, history_id, digest, learnt_at, content) VALUES ('90b2b1ffe747dd9c88501a0b63be3eb0', 'Café \u0000 \u005cu0000 ''x''/任务', 'd2cc5f963b31d089746305d64bbdf503', 1798565445.0887685, NULL);
INSERT INTO public.live_runs (run_key, dag_id, run_id, saved_at, version, format, content) VALUES ('5c6eb5b2bf5f856764c888da95a8a569', 'nightly', 'tonight', 1798565445.1124003, 2, 1, '\x28b52ffd2435a901007b226d6f6465223a226170706c79222c227375626d69747465645f73223a302e302c226c6173745f6576656e745f73223a302e307d8bfc3183');
INSERT INTO public.past_runs (run_key, dag_id, run_id, saved_at, version, format, content) VALUES ('f85de3e9dd32303550c84a5bc18413eb', 'nightly', 'last night', 1798565445.1124408, 2, 1, '\x28b52ffd2435a901007b226d6f6465223a226170706c79222c227375626d69747465645f73223a302e302c226c6173745f6576656e745f73223a302e307d8bfc3183');
INSERT INTO public.plans (id, problem_id, created_at, format, content) VALUES ('9f960560e4a842a5aca2f825d9b48370', 'e21831bb21464508808d1dab5a3f36bc', 1798565445.252911, 1, '\x28b52ffd64230b3d200066b59923206df544f5144f8a89c647b18e35396ff41a90694c0c55dfef93c4f42a92922080102e8f008c00900032e107eb972b256886a7ed34e5acee68f69e6bee2b7915ed954ede4fd76f50d4365318c52d6e89e645178afa0e4a357b8db3284b2232ef390e42c53517f0f437e485de61419b2d8c49bea3590f242cf4d357ce4b111fc3c4e69ebe964254dea7ac8a428ae95f354b3466493c6d15d32dfb0f5e35a3a86b5affdaac29afe4b5683f6dafebd7367b4f4f2a6dfd46430296e25f4af81bb2805bbd2883a7f340c20237b039eb62f690ac176081d72b79ed4ba696d95b8fcb8ffa8de74aa5f9c097ce7f892d3f43e1eb65f9174c2f2755a5d275ca6ad39411d2267c3f815b52ab4f78529e0ecaf64a9628d7bff6a22076b64ec9c535e0e72badf871349d59b77b51bed2536c25cfab72f49474891f3fc9839a0917080cb0443981f8680653750aa22d1543f0ab7c36844abf68d6fdf44f0d11d75c7d49ba161f496952e8a1e90c45343ff28f9a597feaebbc16476a9e271a25828ac707174d034592fb433101235ffae9afd785ae7afbe94836c423078da674348b409e6e16511ad71c740ff2f44f49bdf545b3067b595023fa2b2b49cd2b795c09b9e550b298148f4aabaf127ea85ed43e02e4106fa7e444513f9186886bee290e7c0a865bfddac9a386085c12905114c834cd7b0fbee83051694e6c628b0df39672e9a985cf6f10a5280148563e1f91e360e2f933ea370e2ad8c4448cf1310a0363e3dc4aadaf2c025ba2810c8c4e842f2e0d8457f266111935ad798c4932a053223dc57eba52085e3b65abf45ed0437c7ba86ed9a9baeca4ae41e569e7e98678a5bce89ee2f58a9af50780a7a8411d64882112499214a4a098315002118c2133f31260a42486a2105386290122c84c2032c104128a28922439244bd6ae01c7df5c54e0a1c0e6788cb50ecfcbcdfdbd4e3aa3f210814235b604cb1648e454be2fc862240dcccb5fc4c642f8ed2fc43134d5a6c522750072c592c09658286a73e0551254b1866050df8539c71f55ffcce14456033c4b8431b7dac7db9bf39b8d6178f4a0ffe621ce5c3d180fdaf875026c123fb7bad76bcc62cf41c062c0c08faf842b0dbc636570cb2851683f61d39da698c4a44098d0a9105a83eebdc415dc4c0225dd0ce850111629d3573cf114655bb670245138402988a47e6c9f9b001d24f8a944b3b09cd5e3d8351c03d61c2302ce21e446088c3461631de240574e28a17c3cc8d680b012ac192e1ba129334fbe54ed0667695527f8a3940d8d201dcac6057cbf40ab18bdd2d75c5eab135e44d9046ae0600bc22b3d73beb6cd8bf7c80bb1035c24f1cd9334c16fb3123d56bdd659d0485848e0d6af99814ad060403783dc94ffff298adcbcd0081374456719da8420c8df4e501af408ada677a84dfc241ae55ba30ddd40056de8eec4');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('e21831bb21464508808d1dab5a3f36bc', 1798565445.228688, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('78cf85defb4d4dad9151c6261cc350d7', 1798565445.260046, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('2df05d2c21b94a3bb947c36d271c22ac', 1798565445.274352, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('adda9d0b36fe473db7613ffc00d0ec27', 1798565445.286553, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.problems (id, created_at, format, content) VALUES ('66e959c9279c46bc91eba471da766a9a', 1798565445.296164, 1, '\x28b52ffd24832d0300f285141980b76dc48818b2feff8d2e3f5eb27d232a03420b2ad9041d047dfaf431875f28975942e04592dc2b7d43a643070cf1affca05860e8f1c3277d33064abfd20102707856b02e55452ee5b7c36f1614c2de0205004b657aca16a888c3cf1b8e609201eb612f1e');
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (1, '199bfcddb5987b01e076a212ebc95a04', 'acdd04acd9ede967d25eeb3fe6a18e46', 'nightly/index', NULL, 'log-6f0fe5bdd8d27f6a5d19a29eafa48695', 1798565444.9318695, 'm5.xlarge', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (2, '199bfcddb5987b01e076a212ebc95a04', 'cdbf22059090ba738c7d09e8654fd9e8', 'nightly/index', NULL, 'log-890614641ef8719d0b8150917a93a63f', 1798565444.9901059, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (3, '20a72e7a9ff818f0ffb265e80217b10c', '4aea5cfd5275f386e45315e5c5c71b13', 'nightly/report', 'first', NULL, 1798565445.0321105, 'm5.xlarge', 4, NULL, NULL, NULL, 900, NULL, NULL, false);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (4, '20a72e7a9ff818f0ffb265e80217b10c', '3287493b9d7a999376f92e53dacace02', 'nightly/report', NULL, NULL, 1798565445.0321105, 'm5.xlarge', 8, NULL, NULL, NULL, 500, NULL, 4102444800, false);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (5, '90b2b1ffe747dd9c88501a0b63be3eb0', '47059b8be00644beb49b1f40bfb26949', 'Café \u0000 \u005cu0000 ''x''/任务', NULL, NULL, 1798565445.0653458, NULL, NULL, 2, 4, 8, 60, 1.5, NULL, false);
INSERT INTO public.runs (number, history_key, run_key, history_id, run_id, log_id, stored_at, instance_type, nodes, executors, executor_cores, executor_memory_gb, runtime_s, input_gb, ended_at, failed) VALUES (6, 'e829e7e532b22f7ff8d879f30fc89bb5', '55328c958399e5f8c2ca621745ee390e', 'nightly/score', 'nightly/score#1', NULL, 1798565445.0994346, NULL, NULL, NULL, NULL, NULL, 30, NULL, NULL, true);
INSERT INTO public.saved_dags (dag_key, plan_number, in_force, format, content) VALUES ('0b325fec86edc0b20cc9a5f9b30a8800', 1, true, 1, '\x28b52ffd649e07dd120096da4e1f5067f441aae4bb9feaf11a1f699b27d8c54e630abf00add9fe42465455d503440046004600c92810389f9194ce9c51427fc8482595b02578eb2fbf0e246ca7531971712c6e39e2186ce66db5e2dc838bfbbf8634f48213feeadce7d46b193142de021327270c232702cd3747c2d6313c0338bd61ab5d4b179b345eaf0e64c4cf5497875434000780d5f8e4045d5e61c487873372c205d6ef33844725557f591ce5615c267dffa6175eabf5d6154648c7add4f0153d9d10d746b7a3f56a85ebae7f1767f44c8fd025b70a4c2cb43aa092d1c34ce3842b7dcd09db6b674c955ee7fde15341758365e292681cfba8d42c61852140541a0fe151492d76f4220cdcead71a28e3b00ba40dc6da706eadd5ab1d4663e968aea5e68cb7d297978acf4f8f4a19f062e313010fd5c8f22fd4371068da35a4b5b60c6674730171a8719d64ea66a4204529b41960020986a6ce0e1200c42886b10c6384310123cc4820420105890a8a0c921cbc499283fdc2671e275052f0010e73adc12370b36a978bd22b261034b9668080ca42aa5c819d2c692721b85cb0d45860df5e1f8eb1a10ef58a7affbbdf4921514eeb5db240016a20419932e6986055a4d0709131cde3df30766b7dbe9be44166328ca81ef4d0d4f1e766c310ce8db50b9c496f5e6790a6ced2784192abc4c011572288b9755430311c3d8a2c27fa8ff9f004ff0ac785e842f01e1a8bdc52702ce132d6693d07c7063c291248c94c51f66e459b7ae7ba04e6c1f3346bcaff8ce00d81f112e958ee84d6843106fcba18a43652d5717a6ec3bca49d9a9b21c14be45c0c6fc36a2e8c7f0a0834e9fa0fc548ab437d0f50');
INSERT INTO public.saved_plans (number, saved_at, note, summary, format, content) VALUES (1, 1798565445.20163, 'The first.', '{"window": null, "dags": 1, "changes": 2, "cost_unit": "USD", "predicted": {"makespan_s": 956.9, "mean_completion_s": 956.9, "cost": 0.46614}, "baseline": {"makespan_s": 1020.0, "mean_completion_s": 1020.0, "cost": 0.46733333}}', 1, '\x28b52ffd64230b3d200066b59923206df544f5144f8a89c647b18e35396ff41a90694c0c55dfef93c4f42a92922080102e8f008c00900032e107eb972b256886a7ed34e5acee68f69e6bee2b7915ed954ede4fd76f50d4365318c52d6e89e645178afa0e4a357b8db3284b2232ef390e42c53517f0f437e485de61419b2d8c49bea3590f242cf4d357ce4b111fc3c4e69ebe964254dea7ac8a428ae95f354b3466493c6d15d32dfb0f5e35a3a86b5affdaac29afe4b5683f6dafebd7367b4f4f2a6dfd46430296e25f4af81bb2805bbd2883a7f340c20237b039eb62f690ac176081d72b79ed4ba696d95b8fcb8ffa8de74aa5f9c097ce7f892d3f43e1eb65f9174c2f2755a5d275ca6ad39411d2267c3f815b52ab4f78529e0ecaf64a9628d7bff6a22076b64ec9c535e0e72badf871349d59b77b51bed2536c25cfab72f49474891f3fc9839a0917080cb0443981f8680653750aa22d1543f0ab7c36844abf68d6fdf44f0d11d75c7d49ba161f496952e8a1e90c45343ff28f9a597feaebbc16476a9e271a25828ac707174d034592fb433101235ffae9afd785ae7afbe94836c423078da674348b409e6e16511ad71c740ff2f44f49bdf545b3067b595023fa2b2b49cd2b795c09b9e550b298148f4aabaf127ea85ed43e02e4106fa7e444513f9186886bee290e7c0a865bfddac9a386085c12905114c834cd7b0fbee83051694e6c628b0df39672e9a985cf6f10a5280148563e1f91e360e2f933ea370e2ad8c4448cf1310a0363e3dc4aadaf2c025ba2810c8c4e842f2e0d8457f266111935ad798c4932a053223dc57eba52085e3b65abf45ed0437c7ba86ed9a9baeca4ae41e569e7e98678a5bce89ee2f58a9af50780a7a8411d64882112499214a4a098315002118c2133f31260a42486a2105386290122c84c2032c104128a28922439244bd6ae01c7df5c54e0a1c0e6788cb50ecfcbcdfdbd4e3aa3f210814235b604cb1648e454be2fc862240dcccb5fc4c642f8ed2fc43134d5a6c522750072c592c09658286a73e0551254b1866050df8539c71f55ffcce14456033c4b8431b7dac7db9bf39b8d6178f4a0ffe621ce5c3d180fdaf875026c123fb7bad76bcc62cf41c062c0c08faf842b0dbc636570cb2851683f61d39da698c4a44098d0a9105a83eebdc415dc4c0225dd0ce850111629d3573cf114655bb670245138402988a47e6c9f9b001d24f8a944b3b09cd5e3d8351c03d61c2302ce21e446088c3461631de240574e28a17c3cc8d680b012ac192e1ba129334fbe54ed0667695527f8a3940d8d201dcac6057cbf40ab18bdd2d75c5eab135e44d9046ae0600bc22b3d73beb6cd8bf7c80bb1035c24f1cd9334c16fb3123d56bdd659d0485848e0d6af99814ad060403783dc94ffff298adcbcd0081374456719da8420c8df4e501af408ada677a84dfc241ae55ba30ddd40056de8eec4');
INSERT INTO public.submissions (dag_key, submitted_at, format, content) VALUES ('0b325fec86edc0b20cc9a5f9b30a8800', 0, 1, '\x28b52ffd2440e5010004037b226461675f6964223a226e696768746c79222c2272756e746f222c227461736b73223a5b7b22696e646578227d5d7d03004fc9c7793136cc318b2c477f');
INSERT INTO public.workers (id, host, lease_ends_at) VALUES ('worker', 'host', 1798565446.304581);
SELECT pg_catalog.setval('public.runs_number_seq', 6, true);
SELECT pg_catalog.setval('public.saved_plans_number_seq', 1, true);
ALTER TABLE ONLY public.agora_schema_version
    ADD CONSTRAINT agora_schema_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.attempts
    ADD CONSTRAINT pk_attempts PRIMARY KEY (run_number);
ALTER TABLE ONLY public.bans
    ADD CONSTRAINT pk_bans PRIMARY KEY (history_key, id);
ALTER TABLE ONLY public.calibrations
    ADD CONSTRAINT pk_calibrations PRIMARY KEY (run_key);
ALTER TABLE ONLY public.dag_plans
    ADD CONSTRAINT pk_dag_plans PRIMARY KEY (id);
ALTER TABLE ONLY public.event_logs
    ADD CONSTRAINT pk_event_logs PRIMARY KEY (id);
ALTER TABLE ONLY public.ingest_marks
    ADD CONSTRAINT pk_ingest_marks PRIMARY KEY (source_key, file_key);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (id);
ALTER TABLE ONLY public.lessons
    ADD CONSTRAINT pk_lessons PRIMARY KEY (history_key);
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
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT pk_submissions PRIMARY KEY (dag_key);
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
