CREATE SCHEMA corral_data;
CREATE TABLE corral_data.holds (
    target text NOT NULL,
    reason text NOT NULL
);
CREATE TABLE corral_data.journal (
    run_id text NOT NULL,
    "position" bigint NOT NULL,
    entry text NOT NULL
);
CREATE TABLE corral_data.lanes (
    run_id text NOT NULL,
    lane bigint NOT NULL,
    next bigint DEFAULT '0'::bigint NOT NULL,
    "end" bigint DEFAULT '0'::bigint NOT NULL,
    done bigint DEFAULT '0'::bigint NOT NULL,
    failed bigint DEFAULT '0'::bigint NOT NULL,
    skipped bigint DEFAULT '0'::bigint NOT NULL,
    ended_at timestamp with time zone,
    careful boolean,
    owner text,
    epoch bigint DEFAULT '0'::bigint NOT NULL,
    crashes bigint DEFAULT '0'::bigint NOT NULL,
    attempt bigint DEFAULT '0'::bigint NOT NULL,
    calls bigint DEFAULT '0'::bigint NOT NULL,
    transactions bigint DEFAULT '0'::bigint NOT NULL,
    seconds double precision DEFAULT '0'::double precision NOT NULL,
    changes text
);
CREATE TABLE corral_data.messages (
    seq bigint NOT NULL,
    run_id text NOT NULL,
    name text NOT NULL,
    sent_at timestamp with time zone NOT NULL,
    refused text,
    value text NOT NULL
);
CREATE SEQUENCE corral_data.messages_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE corral_data.messages_seq_seq OWNED BY corral_data.messages.seq;
CREATE TABLE corral_data.meta (
    app_id text NOT NULL
);
CREATE TABLE corral_data.pages (
    run_id text NOT NULL,
    first bigint NOT NULL,
    size integer NOT NULL,
    content text NOT NULL
);
CREATE TABLE corral_data.rebuilds (
    line text NOT NULL,
    times bigint DEFAULT '0'::bigint NOT NULL,
    progress text NOT NULL
);
CREATE TABLE corral_data.runs (
    seq bigint NOT NULL,
    id text NOT NULL,
    task text NOT NULL,
    kind text NOT NULL,
    status text NOT NULL,
    line text NOT NULL,
    stage text,
    joins_at timestamp with time zone,
    queue text,
    key text,
    key_digest text,
    dedupe text,
    parent text,
    depth bigint DEFAULT '0'::bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    scheduled_at timestamp with time zone NOT NULL,
    step_at timestamp with time zone,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    finisher text,
    waiting_for text,
    awaits text,
    endless boolean,
    iterations bigint DEFAULT '0'::bigint NOT NULL,
    total bigint,
    handed bigint DEFAULT '0'::bigint NOT NULL,
    next_at timestamp with time zone,
    owner text,
    epoch bigint DEFAULT '0'::bigint NOT NULL,
    crashes bigint DEFAULT '0'::bigint NOT NULL,
    attempt bigint DEFAULT '0'::bigint NOT NULL,
    calls bigint DEFAULT '0'::bigint NOT NULL,
    transactions bigint DEFAULT '0'::bigint NOT NULL,
    seconds double precision DEFAULT '0'::double precision NOT NULL,
    options text NOT NULL,
    args text NOT NULL,
    step text,
    result text,
    error text,
    traceback text
);
CREATE SEQUENCE corral_data.runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE corral_data.runs_seq_seq OWNED BY corral_data.runs.seq;
CREATE TABLE corral_data.setbacks (
    run_id text NOT NULL,
    "position" bigint NOT NULL,
    due timestamp with time zone,
    attempt bigint DEFAULT '0'::bigint NOT NULL,
    line bigint,
    item text NOT NULL,
    error text NOT NULL,
    traceback text NOT NULL
);
CREATE TABLE corral_data.version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE corral_data.wakes (
    seq bigint NOT NULL,
    line text NOT NULL,
    kind text NOT NULL,
    run_id text,
    at timestamp with time zone NOT NULL,
    leased_until timestamp with time zone
);
CREATE SEQUENCE corral_data.wakes_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE corral_data.wakes_seq_seq OWNED BY corral_data.wakes.seq;
CREATE TABLE corral_data.workers (
    id text NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    tasks text NOT NULL,
    ui text
);
CREATE TABLE public.account (
    id integer NOT NULL,
    balance integer NOT NULL,
    done boolean NOT NULL
);
CREATE TABLE public.entry (
    id integer NOT NULL,
    text character varying NOT NULL,
    number integer NOT NULL,
    code character varying
);
CREATE SEQUENCE public.entry_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.entry_id_seq OWNED BY public.entry.id;
ALTER TABLE ONLY corral_data.messages ALTER COLUMN seq SET DEFAULT nextval('corral_data.messages_seq_seq'::regclass);
ALTER TABLE ONLY corral_data.runs ALTER COLUMN seq SET DEFAULT nextval('corral_data.runs_seq_seq'::regclass);
ALTER TABLE ONLY corral_data.wakes ALTER COLUMN seq SET DEFAULT nextval('corral_data.wakes_seq_seq'::regclass);
ALTER TABLE ONLY public.entry ALTER COLUMN id SET DEFAULT nextval('public.entry_id_seq'::regclass);
INSERT INTO corral_data.holds VALUES ('cd05b7311abef207634f', 'failing');
INSERT INTO corral_data.holds VALUES ('9deaca5954d1e1a8af2c', 'paused');
INSERT INTO corral_data.holds VALUES ('65067b72bcb6cff27581', 'paused');
INSERT INTO corral_data.journal VALUES ('2b79c2f0a97f501ddb24', 0, '{"point":"call","actions":[["note",1]],"patches":[],"at":1798696985.357621,"value":"\"ASKED\"","failed":null,"error":null}');
INSERT INTO corral_data.journal VALUES ('2b79c2f0a97f501ddb24', 1, '{"point":"sleep","actions":[],"patches":[],"at":1798696985.532857,"value":null,"failed":null,"error":null}');
INSERT INTO corral_data.journal VALUES ('2b79c2f0a97f501ddb24', 2, '{"point":"end of sleep","actions":[],"patches":[],"at":1798696985.696261,"value":null,"failed":null,"error":null}');
INSERT INTO corral_data.journal VALUES ('2b79c2f0a97f501ddb24', 3, '{"point":"wait_for first","actions":[],"patches":[],"at":1798696985.793702,"value":null,"failed":null,"error":null}');
INSERT INTO corral_data.lanes VALUES ('cd05b7311abef207634f', 0, 2, 3, 1, 1, 0, NULL, false, NULL, 3650232247, 0, 0, 2, 1, 0.0001304400002481998, NULL);
INSERT INTO corral_data.lanes VALUES ('9deaca5954d1e1a8af2c', 0, 5, 5, 2, 0, 0, NULL, NULL, NULL, 2588243030, 0, 0, 3, 2, 6.495000070572132e-05, NULL);
INSERT INTO corral_data.lanes VALUES ('9deaca5954d1e1a8af2c', 1, 6, 6, 2, 1, 0, NULL, NULL, NULL, 5940511584, 0, 0, 3, 2, 5.704000068362802e-05, NULL);
INSERT INTO corral_data.messages VALUES (1, '2b79c2f0a97f501ddb24', 'second', '2026-12-31 06:03:05.010652+00', NULL, '"early"');
INSERT INTO corral_data.meta VALUES ('3c99f871da82f8b1c5da1ba10a346d3c');
INSERT INTO corral_data.pages VALUES ('cd05b7311abef207634f', 0, 3, '{"items":["one","two","three"],"key_types":null,"lines":[],"errors":{},"first":0}');
INSERT INTO corral_data.pages VALUES ('9deaca5954d1e1a8af2c', 0, 6, '{"items":[1,2,3,4,5,6],"key_types":["int"],"lines":null,"errors":{},"first":0}');
INSERT INTO corral_data.runs VALUES (2, '0c134db512a6e24bfb86', 'note', 'action', 'pending', 'note/0c134db512a6e24bfb86', 'later', '2036-12-28 06:03:05.003615+00', NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 06:03:05.003615+00', '2036-12-28 06:03:05.003615+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{}', '{"text":"later"}', NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (1, '6e19e8c6c12f8d531fcf', 'note', 'action', 'complete', 'note/6e19e8c6c12f8d531fcf', NULL, NULL, NULL, NULL, NULL, '40462d9ad711941adbad43f4', NULL, 0, '2026-12-31 06:03:04.947676+00', '2026-12-31 06:03:04.947676+00', NULL, '2026-12-31 06:03:05.153989+00', '2026-12-31 06:03:05.166939+00', NULL, NULL, NULL, NULL, 1, NULL, 0, NULL, NULL, 1617383431, 0, 0, 1, 1, 0.0001394099999743048, '{}', '{"text":"done"}', NULL, '"DONE"', NULL, NULL);
INSERT INTO corral_data.runs VALUES (5, 'cd05b7311abef207634f', 'spell', 'bulk', 'failed', 'spell/cd05b7311abef207634f', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 06:03:05.006644+00', '2026-12-31 06:03:05.006644+00', NULL, '2026-12-31 06:03:05.208919+00', '2026-12-31 06:03:05.539028+00', NULL, NULL, NULL, NULL, 0, 3, 3, NULL, NULL, 3912630079, 0, 0, 0, 0, 0, '{"in_order": true, "list": "2ae8d1c73dd62a6c0360fa50"}', '{}', NULL, NULL, '1 of 3 items failed, which is past max_failures=0, and left 1 unhandled', NULL);
INSERT INTO corral_data.runs VALUES (8, '0f205b23c3efccc562d2', 'post', 'job', 'complete', 'ledger/a_b~0a94e877dc84b50de8c5b21f', NULL, NULL, 'ledger', 'a/b', '0a94e877dc84b50de8c5b21f', NULL, NULL, 0, '2026-12-31 06:03:05.185459+00', '2026-12-31 06:03:05.185459+00', NULL, '2026-12-31 06:03:05.394734+00', '2026-12-31 06:03:05.411542+00', NULL, NULL, NULL, NULL, 1, NULL, 0, NULL, NULL, 1426733752, 0, 0, 1, 1, 0.00012555000012071105, '{"on_failure": "hold", "newest_first": false}', '{"key":"a/b","number":1}', NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (9, 'b3ebffe9228df99e4264', 'post', 'job', 'failed', 'ledger/a_b~0a94e877dc84b50de8c5b21f', 'head', NULL, 'ledger', 'a/b', '0a94e877dc84b50de8c5b21f', NULL, NULL, 0, '2026-12-31 06:03:05.51704+00', '2026-12-31 06:03:05.51704+00', NULL, '2026-12-31 06:03:05.600841+00', '2026-12-31 06:03:05.613399+00', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 394009323, 0, 1, 1, 0, 5.769999916083179e-06, '{"on_failure": "hold", "newest_first": false}', '{"key":"a/b","number":2}', NULL, NULL, 'ValueError: broken', 'Traceback (most recent call last):
  File "tasks.py", line 55, in post
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO corral_data.runs VALUES (10, 'b6c3d592a98821aad62d', 'post', 'job', 'pending', 'ledger/a_b~0a94e877dc84b50de8c5b21f', 'ready', NULL, 'ledger', 'a/b', '0a94e877dc84b50de8c5b21f', NULL, NULL, 0, '2026-12-31 06:03:05.535847+00', '2026-12-31 06:03:05.535847+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{"on_failure": "hold", "newest_first": false}', '{"key":"a/b","number":3}', NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (4, '9deaca5954d1e1a8af2c', 'add', 'bulk', 'calculating', 'add/9deaca5954d1e1a8af2c', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 06:03:05.005978+00', '2026-12-31 06:03:05.005978+00', NULL, '2026-12-31 06:03:05.143706+00', NULL, NULL, NULL, NULL, NULL, 0, 6, 6, NULL, NULL, 32598499, 0, 0, 0, 0, 0, '{"on_finish": ["report", "info"]}', '{"amount":5}', NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (7, '2b79c2f0a97f501ddb24', 'approve', 'flow', 'pending', 'approve/2b79c2f0a97f501ddb24', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 06:03:05.009801+00', '2036-12-28 06:03:05.793702+00', NULL, '2026-12-31 06:03:05.213352+00', NULL, NULL, 'the message first', '{"name": "first", "schema": {"items": {"type": "string"}, "type": "array"}}', false, 1, NULL, 0, NULL, NULL, 7758068003, 0, 0, 1, 1, 0.00013969000065117143, '{}', '{}', NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (6, '15d2e0ed9b104d278b08', 'step', 'chain', 'pending', 'step/15d2e0ed9b104d278b08', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 06:03:05.008926+00', '2036-12-28 06:03:06.743361+00', NULL, '2026-12-31 06:03:05.158594+00', NULL, NULL, NULL, NULL, NULL, 2, NULL, 0, NULL, NULL, 7235094293, 0, 0, 2, 2, 0.0005886900007681106, '{}', '{"number":1}', '{"task": "step", "args": "{\"number\":3}", "options": {}}', NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (3, '65067b72bcb6cff27581', 'note', 'action', 'cancelled', 'note/65067b72bcb6cff27581', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 06:03:05.005204+00', '2036-12-28 06:03:05.005204+00', NULL, NULL, '2026-12-31 06:03:06.820557+00', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, '{}', '{"text":"cancelled"}', NULL, NULL, NULL, NULL);
INSERT INTO corral_data.setbacks VALUES ('cd05b7311abef207634f', 1, NULL, 1, NULL, '"two"', 'ValueError: broken', 'Traceback (most recent call last):
  File "tasks.py", line 40, in spell
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO corral_data.setbacks VALUES ('9deaca5954d1e1a8af2c', 1, NULL, 1, NULL, '2', 'ValueError: broken', 'Traceback (most recent call last):
  File "tasks.py", line 31, in add
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO corral_data.setbacks VALUES ('9deaca5954d1e1a8af2c', 2, '2036-12-28 06:03:05.597278+00', 1, NULL, '3', 'Retry', 'Traceback (most recent call last):
  File "tasks.py", line 33, in add
    raise Retry(after=DECADE)
corral.context.Retry
');
INSERT INTO corral_data.version VALUES ('1');
INSERT INTO public.account VALUES (2, 0, false);
INSERT INTO public.account VALUES (3, 0, false);
INSERT INTO public.account VALUES (1, 5, false);
INSERT INTO public.account VALUES (4, 5, false);
INSERT INTO public.account VALUES (5, 5, false);
INSERT INTO public.account VALUES (6, 5, false);
INSERT INTO public.entry VALUES (1, 'done', 0, NULL);
INSERT INTO public.entry VALUES (2, 'step 1', 0, NULL);
INSERT INTO public.entry VALUES (3, 'asked', 0, NULL);
INSERT INTO public.entry VALUES (4, 'job 1', 0, NULL);
INSERT INTO public.entry VALUES (5, 'one', 0, NULL);
INSERT INTO public.entry VALUES (6, 'step 2', 0, NULL);
SELECT pg_catalog.setval('corral_data.messages_seq_seq', 1, true);
SELECT pg_catalog.setval('corral_data.runs_seq_seq', 10, true);
SELECT pg_catalog.setval('corral_data.wakes_seq_seq', 14, true);
SELECT pg_catalog.setval('public.entry_id_seq', 6, true);
ALTER TABLE ONLY corral_data.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (target, reason);
ALTER TABLE ONLY corral_data.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (run_id, "position");
ALTER TABLE ONLY corral_data.lanes
    ADD CONSTRAINT lanes_pkey PRIMARY KEY (run_id, lane);
ALTER TABLE ONLY corral_data.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (app_id);
ALTER TABLE ONLY corral_data.pages
    ADD CONSTRAINT pages_pkey PRIMARY KEY (run_id, first);
ALTER TABLE ONLY corral_data.rebuilds
    ADD CONSTRAINT rebuilds_pkey PRIMARY KEY (line);
ALTER TABLE ONLY corral_data.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.setbacks
    ADD CONSTRAINT setbacks_pkey PRIMARY KEY (run_id, "position");
ALTER TABLE ONLY corral_data.version
    ADD CONSTRAINT version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY corral_data.wakes
    ADD CONSTRAINT wakes_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.account
    ADD CONSTRAINT account_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.entry
    ADD CONSTRAINT entry_code_key UNIQUE (code);
ALTER TABLE ONLY public.entry
    ADD CONSTRAINT entry_pkey PRIMARY KEY (id);
CREATE INDEX messages_run ON corral_data.messages USING btree (run_id, name, seq);
CREATE UNIQUE INDEX runs_dedupe ON corral_data.runs USING btree (dedupe);
CREATE UNIQUE INDEX runs_id ON corral_data.runs USING btree (id);
CREATE INDEX runs_key ON corral_data.runs USING btree (key_digest, seq) WHERE (key_digest IS NOT NULL);
CREATE INDEX runs_live ON corral_data.runs USING btree (line, stage, joins_at, seq) WHERE (stage IS NOT NULL);
CREATE UNIQUE INDEX runs_one_head ON corral_data.runs USING btree (line) WHERE (stage = 'head'::text);
CREATE INDEX runs_parent ON corral_data.runs USING btree (parent) WHERE (parent IS NOT NULL);
CREATE INDEX runs_status ON corral_data.runs USING btree (status, seq);
CREATE INDEX setbacks_waiting ON corral_data.setbacks USING btree (run_id, due, "position") WHERE (due IS NOT NULL);
CREATE INDEX wakes_run ON corral_data.wakes USING btree (run_id);
