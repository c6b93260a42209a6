CREATE SCHEMA corral_data;
CREATE TABLE corral_data.compensations (
    run_id text NOT NULL,
    iteration bigint NOT NULL,
    action text NOT NULL,
    args text NOT NULL,
    done_at timestamp with time zone,
    error text
);
CREATE TABLE corral_data.events (
    seq bigint NOT NULL,
    target text NOT NULL,
    at timestamp with time zone NOT NULL,
    who text NOT NULL,
    via text NOT NULL,
    action text NOT NULL,
    detail text NOT NULL
);
CREATE SEQUENCE corral_data.events_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE corral_data.events_seq_seq OWNED BY corral_data.events.seq;
CREATE TABLE corral_data.failures (
    run_id text NOT NULL,
    "position" bigint NOT NULL,
    due timestamp with time zone,
    attempt bigint DEFAULT '0'::bigint NOT NULL,
    line bigint,
    item text NOT NULL,
    error text NOT NULL,
    traceback text NOT NULL
);
CREATE TABLE corral_data.holds (
    target text NOT NULL,
    reason text NOT NULL,
    detail text
);
CREATE TABLE corral_data.identities (
    identity text NOT NULL,
    place text NOT NULL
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
    owner text,
    epoch bigint DEFAULT '0'::bigint NOT NULL,
    crashes bigint DEFAULT '0'::bigint NOT NULL,
    attempt bigint DEFAULT '0'::bigint NOT NULL,
    calls bigint DEFAULT '0'::bigint NOT NULL,
    transactions bigint DEFAULT '0'::bigint NOT NULL,
    seconds double precision DEFAULT '0'::double precision NOT NULL,
    changes text,
    sharing text
);
CREATE TABLE corral_data.limits (
    name text NOT NULL,
    last_at timestamp with time zone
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
CREATE TABLE corral_data.old_values (
    seq bigint NOT NULL,
    run_id text NOT NULL,
    size integer NOT NULL,
    remaining integer NOT NULL,
    undone text DEFAULT '0'::text NOT NULL,
    shapes text NOT NULL,
    content bytea NOT NULL
);
CREATE SEQUENCE corral_data.old_values_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE corral_data.old_values_seq_seq OWNED BY corral_data.old_values.seq;
CREATE TABLE corral_data.outbox (
    seq bigint NOT NULL,
    workflow text NOT NULL,
    kind text NOT NULL,
    reason text NOT NULL,
    run_id text,
    at timestamp with time zone NOT NULL,
    due timestamp with time zone NOT NULL,
    leased_until timestamp with time zone,
    overflow text
);
CREATE SEQUENCE corral_data.outbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE corral_data.outbox_seq_seq OWNED BY corral_data.outbox.seq;
CREATE TABLE corral_data.pages (
    run_id text NOT NULL,
    first bigint NOT NULL,
    size integer NOT NULL,
    content text NOT NULL
);
CREATE TABLE corral_data.permits (
    seq bigint NOT NULL,
    name text NOT NULL,
    holder text NOT NULL,
    run_id text NOT NULL,
    task text NOT NULL,
    state text NOT NULL,
    worker text,
    at timestamp with time zone NOT NULL
);
CREATE SEQUENCE corral_data.permits_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE corral_data.permits_seq_seq OWNED BY corral_data.permits.seq;
CREATE TABLE corral_data.rebuilds (
    workflow text NOT NULL,
    times bigint DEFAULT '0'::bigint NOT NULL,
    progress text NOT NULL
);
CREATE TABLE corral_data.results (
    run_id text NOT NULL,
    first bigint NOT NULL,
    content text NOT NULL
);
CREATE TABLE corral_data.runs (
    seq bigint NOT NULL,
    id text NOT NULL,
    task text NOT NULL,
    kind text NOT NULL,
    status text NOT NULL,
    workflow text NOT NULL,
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
    wait text,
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
    traceback text,
    context text,
    trace text,
    ending text,
    schedule text
);
CREATE SEQUENCE corral_data.runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE corral_data.runs_seq_seq OWNED BY corral_data.runs.seq;
CREATE TABLE corral_data.schedules (
    name text NOT NULL,
    definition text NOT NULL,
    versions text NOT NULL,
    beside text NOT NULL,
    changed_at timestamp with time zone NOT NULL,
    declared_at timestamp with time zone NOT NULL,
    removed_at timestamp with time zone,
    cursor timestamp with time zone NOT NULL,
    chain text
);
CREATE TABLE corral_data.skipped_ticks (
    schedule text NOT NULL,
    first timestamp with time zone NOT NULL,
    last timestamp with time zone NOT NULL,
    ticks bigint DEFAULT '0'::bigint NOT NULL,
    reason text NOT NULL,
    detail text NOT NULL
);
CREATE TABLE corral_data.started (
    run_id text NOT NULL,
    child text NOT NULL,
    owned boolean NOT NULL,
    retry boolean NOT NULL
);
CREATE TABLE corral_data.tallies (
    minute bigint NOT NULL,
    task text NOT NULL,
    done bigint DEFAULT '0'::bigint NOT NULL,
    failed bigint DEFAULT '0'::bigint NOT NULL
);
CREATE TABLE corral_data.version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE corral_data.workers (
    id text NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    tasks text NOT NULL,
    ui text,
    name text,
    started_at timestamp with time zone,
    slots integer,
    retrying text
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
ALTER TABLE ONLY corral_data.events ALTER COLUMN seq SET DEFAULT nextval('corral_data.events_seq_seq'::regclass);
ALTER TABLE ONLY corral_data.messages ALTER COLUMN seq SET DEFAULT nextval('corral_data.messages_seq_seq'::regclass);
ALTER TABLE ONLY corral_data.old_values ALTER COLUMN seq SET DEFAULT nextval('corral_data.old_values_seq_seq'::regclass);
ALTER TABLE ONLY corral_data.outbox ALTER COLUMN seq SET DEFAULT nextval('corral_data.outbox_seq_seq'::regclass);
ALTER TABLE ONLY corral_data.permits ALTER COLUMN seq SET DEFAULT nextval('corral_data.permits_seq_seq'::regclass);
ALTER TABLE ONLY corral_data.runs ALTER COLUMN seq SET DEFAULT nextval('corral_data.runs_seq_seq'::regclass);
ALTER TABLE ONLY public.entry ALTER COLUMN id SET DEFAULT nextval('public.entry_id_seq'::regclass);
INSERT INTO corral_data.compensations VALUES ('f392bd44a4132c2050c9', 2, 'note', '{"text":"unbooked"}', NULL, NULL);
INSERT INTO corral_data.events VALUES (1, '4a1edabee56b7f927019', '2026-12-31 13:18:14.042372+00', 'Someone', 'Temporal', 'paused', 'request 1 to execution 2d3b6d66-af65-4003-9155-b645ab563992');
INSERT INTO corral_data.events VALUES (2, '4a1edabee56b7f927019', '2026-12-31 13:18:14.225454+00', 'Someone', 'Temporal', 'cancelled', 'request 2 to execution 2d3b6d66-af65-4003-9155-b645ab563992');
INSERT INTO corral_data.failures VALUES ('d4b53aabd7b96432a0d5', 1, NULL, 1, NULL, '"two"', 'ValueError: broken', 'Traceback (most recent call last):
  File "tasks.py", line 42, in spell
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO corral_data.failures VALUES ('818cea59241ec1f49f81', 1, NULL, 1, NULL, '2', 'ValueError: broken', 'Traceback (most recent call last):
  File "tasks.py", line 33, in add
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO corral_data.failures VALUES ('818cea59241ec1f49f81', 2, '2036-12-28 13:18:11.992381+00', 1, NULL, '3', 'Retry', 'Traceback (most recent call last):
  File "tasks.py", line 35, in add
    raise Retry(after=DECADE)
corral.model.context.Retry
');
INSERT INTO corral_data.holds VALUES ('schedule yearly', 'paused', NULL);
INSERT INTO corral_data.holds VALUES ('d4b53aabd7b96432a0d5', 'failing', NULL);
INSERT INTO corral_data.holds VALUES ('818cea59241ec1f49f81', 'paused', NULL);
INSERT INTO corral_data.holds VALUES ('4a1edabee56b7f927019', 'paused', NULL);
INSERT INTO corral_data.identities VALUES ('33a8e0c79814', '1f8bf1c2d102ae5661d5c23f');
INSERT INTO corral_data.journal VALUES ('f392bd44a4132c2050c9', 0, '{"point":"commit","actions":[["note",1],["start note",1],["compensation note",1]],"patches":[],"at":1798723088.991355,"started":["863449390a248150e998"]}');
INSERT INTO corral_data.journal VALUES ('a92065fa7708252e4735', 0, '{"point":"call","actions":[["note",1]],"patches":[],"at":1798723090.998175,"value":"\"ASKED\""}');
INSERT INTO corral_data.journal VALUES ('a92065fa7708252e4735', 1, '{"point":"sleep","actions":[],"patches":[],"at":1798723091.824263}');
INSERT INTO corral_data.journal VALUES ('a92065fa7708252e4735', 2, '{"point":"end of sleep","actions":[],"patches":[],"at":1798723092.423217}');
INSERT INTO corral_data.journal VALUES ('a92065fa7708252e4735', 3, '{"point":"wait_for first","actions":[],"patches":[],"at":1798723093.211252}');
INSERT INTO corral_data.lanes VALUES ('243b552523801552ff29', 0, 2, 2, 1, 0, 0, NULL, NULL, 1695521763, 0, 0, 1, 1, 0.0937881700001526, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('243b552523801552ff29', 1, 1, 1, 1, 0, 0, NULL, NULL, 1465447646, 0, 0, 1, 1, 0.1046291000002384, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('818cea59241ec1f49f81', 1, 5, 5, 2, 0, 0, NULL, NULL, 5563476013, 0, 0, 3, 2, 0.11782353000035073, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('818cea59241ec1f49f81', 0, 6, 6, 2, 1, 0, NULL, NULL, 5858027580, 0, 0, 3, 2, 0.09148568000000523, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('1af59eb1fe99c03ad2c2', 0, 6, 6, 3, 0, 0, NULL, NULL, 7169257653, 0, 0, 3, 3, 0.11413739999989048, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('1af59eb1fe99c03ad2c2', 1, 5, 5, 3, 0, 0, NULL, NULL, 8205890094, 0, 0, 3, 3, 0.11062911999943026, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('1af59eb1fe99c03ad2c2', 2, 0, 0, 0, 0, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('1af59eb1fe99c03ad2c2', 3, 0, 0, 0, 0, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('1af59eb1fe99c03ad2c2', 4, 0, 0, 0, 0, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('1af59eb1fe99c03ad2c2', 5, 0, 0, 0, 0, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('d4b53aabd7b96432a0d5', 0, 2, 2, 1, 1, 0, NULL, NULL, 1120202331, 0, 0, 2, 1, 0.026390359999822977, NULL, 'together');
INSERT INTO corral_data.messages VALUES (1, 'a92065fa7708252e4735', 'second', '2026-12-31 13:18:09.509481+00', NULL, '"early"');
INSERT INTO corral_data.meta VALUES ('d03021e4284b2b3e41f465024ef7ca57');
INSERT INTO corral_data.old_values VALUES (1, '243b552523801552ff29', 1, 1, '0', '[["\"public\".\"entry\"", "id", "text", "number", "code"]]', '\x7801358db10e83300c44f77ec6cda8428cf9152743433c4432a64a13a0aafaef38482c3edbf7ce261c080ffaa1bea2301c3cde2d4a9e3d9e1eacb57c3d30605ea52dfa8123e46473e5a39a685b2297cb4f8c30609504a74dc43cde0d274cb6a7fec6ea78f786262e7963c3a9e776e5d2cf8fe11f4e88162e08');
INSERT INTO corral_data.old_values VALUES (2, '243b552523801552ff29', 1, 1, '0', '[["\"public\".\"entry\"", "id", "text", "number", "code"]]', '\x7801358db10e83300c44f77ec6cda84262cbaf38191ae2219231559a4051d57fc74162f1d9be7736e14078d00ff51585e1e0f16e51f2ecf1f460ade5f0c0807995b6e8078e9093cd95bfd544db12b95c7e628401ab24386d22e6f16e3861b23df53756c7bb373471c91b1b4e3db72b977e7e0cff700289272e0c');
INSERT INTO corral_data.old_values VALUES (3, '1af59eb1fe99c03ad2c2', 1, 1, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78014dcc310ec3201044d13ec798da8ae2d657592830ac25a4cd1261880bcb77cf223729ff936668f60f3ad1c22a8c050e9fbe4a8e0e4f871063e9da1c302116e96fddb11072b24e45197e42916446982d085b90ddd85cf9f8f356fbcd896bfef2988ceda15cc7e5cb5ffe0777d62ac1');
INSERT INTO corral_data.old_values VALUES (4, '1af59eb1fe99c03ad2c2', 1, 1, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78014dcc310ac3301044d13ec798da84e0d25759a990a5350836ab204b71617cf7ac7093f23f98a1d93fe8440bab3016387cfa2a393a3c1d428ca56b73c08458a4bf75c742c8c93a1565f80945921961b6206c41766373e5e3cf5bed3727aef9cb6332b687721d972f7ff91f78c82ac4');
INSERT INTO corral_data.old_values VALUES (5, '1af59eb1fe99c03ad2c2', 1, 1, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78014dcc310ac3301044d13ec798da84803b5f65a54296d620d8ac822cc585f1ddb3c24dcaff608666ffa0132dacc258e0f0e9abe4e8f074083196aecd01136291fed61d0b2127eb5494e12714496684d982b005d98dcd958f3f6fb5df9cb8e62f8fc9d81eca755cbefce57f79ba2ac7');
INSERT INTO corral_data.old_values VALUES (6, '1af59eb1fe99c03ad2c2', 1, 1, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78014dcc310ac3301044d13ec798da8414ae7c95950a595a8360b30ab21417c677cf0a3729ff83199afd834eb4b00a6381c3a7af92a3c3d321c458ba36074c8845fa5b772c849cac5351869f50249911660bc216643736573efebcd57e73e29abf3c26637b28d771f9f297ff017aac2aca');
INSERT INTO corral_data.old_values VALUES (7, '1af59eb1fe99c03ad2c2', 1, 1, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78014dcc310ac3301044d13ec798da84346e7c95950a595a8360b30ab21417c677cf0a3729ff83199afd834eb4b00a6381c3a7af92a3c3d321c458ba36074c8845fa5b772c849cac5351869f50249911660bc216643736573efebcd57e73e29abf3c26637b28d771f9f297ff017b9e2acd');
INSERT INTO corral_data.old_values VALUES (8, '1af59eb1fe99c03ad2c2', 1, 1, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78014dcc310ac3301044d13ec798da84542e7c95950a595a8360b30ab21417c677cf0a3729ff83199afd834eb4b00a6381c3a7af92a3c3d321c458ba36074c8845fa5b772c849cac5351869f50249911660bc216643736573efebcd57e73e29abf3c26637b28d771f9f297ff017c902ad0');
INSERT INTO corral_data.outbox VALUES (4, 'corral.schedule:yearly:f8dae0a7/9b8456c2c9dfe017bf19', 'chain', 'timer', NULL, '2026-12-31 13:18:06.748794+00', '2028-02-29 00:00:01+00', NULL, NULL);
INSERT INTO corral_data.outbox VALUES (20, 'note/863449390a248150e998', 'action', 'timer', NULL, '2026-12-31 13:18:11.855948+00', '2036-12-28 13:18:10.000187+00', NULL, NULL);
INSERT INTO corral_data.outbox VALUES (21, 'note/7578ec1de953a9a182eb', 'action', 'timer', NULL, '2026-12-31 13:18:12.551318+00', '2036-12-28 13:18:10.334662+00', NULL, NULL);
INSERT INTO corral_data.outbox VALUES (22, 'step/60389e755506d45afba5', 'chain', 'timer', NULL, '2026-12-31 13:18:12.714145+00', '2036-12-28 13:18:13.633353+00', NULL, NULL);
INSERT INTO corral_data.outbox VALUES (23, 'note/4a1edabee56b7f927019', 'action', 'timer', NULL, '2026-12-31 13:18:13.425031+00', '2036-12-28 13:18:10.37299+00', NULL, NULL);
INSERT INTO corral_data.pages VALUES ('243b552523801552ff29', 0, 2, '{"items":["x","y"],"key_types":null,"lines":[],"errors":{},"first":0}');
INSERT INTO corral_data.pages VALUES ('1af59eb1fe99c03ad2c2', 0, 6, '{"items":[1,2,3,4,5,6],"key_types":null,"lines":null,"errors":{},"first":0,"table":"account (id)"}');
INSERT INTO corral_data.pages VALUES ('d4b53aabd7b96432a0d5', 0, 3, '{"items":["one","two","three"],"key_types":null,"lines":[],"errors":{},"first":0}');
INSERT INTO corral_data.pages VALUES ('818cea59241ec1f49f81', 0, 6, '{"items":[1,2,3,4,5,6],"key_types":["int"],"lines":null,"errors":{},"first":0}');
INSERT INTO corral_data.results VALUES ('243b552523801552ff29', 0, '{"0": "\"x for acme\""}');
INSERT INTO corral_data.results VALUES ('243b552523801552ff29', 1, '{"1": "\"y for acme\""}');
INSERT INTO corral_data.runs VALUES (5, 'f392bd44a4132c2050c9', 'book', 'flow', 'pending', 'book/f392bd44a4132c2050c9', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:08.448115+00', '2026-12-31 13:18:08.991355+00', NULL, '2026-12-31 13:18:08.696841+00', NULL, NULL, '{"kind":"run","subject":"863449390a248150e998","detail":"note","since":"2026-12-31T13:18:09.196954Z","tried":[]}', NULL, true, 1, NULL, 0, NULL, NULL, 2204415698, 0, 0, 1, 1, 0.00693321000017022, '{}', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (1, '24a29af3b174f67fcdac', 'note', 'action', 'complete', 'note/24a29af3b174f67fcdac', NULL, NULL, NULL, NULL, NULL, '40462d9ad711941adbad43f4', NULL, 0, '2026-12-31 13:18:04.966092+00', '2026-12-31 13:18:04.966092+00', NULL, '2026-12-31 13:18:05.946476+00', '2026-12-31 13:18:06.106899+00', NULL, NULL, NULL, NULL, 1, NULL, 0, NULL, NULL, 3498007240, 0, 0, 1, 1, 0.018694179999329208, '{}', '{"text":"done"}', NULL, '"DONE"', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (3, '9b8456c2c9dfe017bf19', 'corral.schedule:yearly:f8dae0a7', 'chain', 'cancelled', 'corral.schedule:yearly:f8dae0a7/9b8456c2c9dfe017bf19', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:05.43259+00', '2028-02-29 00:00:00+00', NULL, NULL, '2026-12-31 13:18:09.252329+00', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, '{}', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (7, '7578ec1de953a9a182eb', 'note', 'action', 'pending', 'note/7578ec1de953a9a182eb', 'later', '2036-12-28 13:18:09.334662+00', NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:09.334662+00', '2036-12-28 13:18:09.334662+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{}', '{"text":"later"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (2, '243b552523801552ff29', 'sign', 'bulk', 'complete', 'sign/243b552523801552ff29', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:05.339177+00', '2026-12-31 13:18:05.339177+00', NULL, '2026-12-31 13:18:05.986202+00', '2026-12-31 13:18:07.013431+00', NULL, NULL, NULL, NULL, 0, 2, 2, NULL, NULL, 3482186783, 0, 0, 0, 0, 0, '{"undoable": true, "keep_results": true, "list": "b2d2f9f9002fea2a4104bb00"}', '{}', NULL, NULL, NULL, NULL, '{"tenant": "acme"}', NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (4, '1af59eb1fe99c03ad2c2', 'close_all', 'bulk', 'complete', 'close_all/1af59eb1fe99c03ad2c2', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:07.101667+00', '2026-12-31 13:18:07.101667+00', NULL, '2026-12-31 13:18:07.474681+00', '2026-12-31 13:18:08.306165+00', NULL, NULL, NULL, NULL, 0, 6, 6, NULL, NULL, 3221703667, 0, 0, 0, 0, 0, '{"undoable": true}', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (6, '863449390a248150e998', 'note', 'action', 'pending', 'note/863449390a248150e998', 'later', '2036-12-28 13:18:09.000187+00', NULL, NULL, NULL, NULL, 'f392bd44a4132c2050c9', 1, '2026-12-31 13:18:09.000187+00', '2036-12-28 13:18:09.000187+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{"wakes": ["book/f392bd44a4132c2050c9"]}', '{"text":"reminder"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (11, '60389e755506d45afba5', 'step', 'chain', 'pending', 'step/60389e755506d45afba5', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:09.455699+00', '2036-12-28 13:18:12.633353+00', NULL, '2026-12-31 13:18:10.436662+00', NULL, NULL, NULL, NULL, NULL, 2, NULL, 0, NULL, NULL, 6834605484, 0, 0, 2, 2, 0.023895379999885336, '{}', '{"number":1}', '{"task": "step", "args": "{\"number\":3}", "options": {}}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (13, 'acfd87b0c77cdadc69d1', 'post', 'job', 'complete', 'ledger/a_b~0a94e877dc84b50de8c5b21f', NULL, NULL, 'ledger', 'a/b', '0a94e877dc84b50de8c5b21f', NULL, NULL, 0, '2026-12-31 13:18:09.584275+00', '2026-12-31 13:18:09.584275+00', NULL, '2026-12-31 13:18:10.230097+00', '2026-12-31 13:18:10.243839+00', NULL, NULL, NULL, NULL, 1, NULL, 0, NULL, NULL, 2634378927, 0, 0, 1, 1, 0.006538569999975152, '{"on_failure": "hold", "newest_first": false}', '{"key":"a/b","number":1}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (15, '26cea55466395f55133d', 'post', 'job', 'pending', 'ledger/a_b~0a94e877dc84b50de8c5b21f', 'ready', NULL, 'ledger', 'a/b', '0a94e877dc84b50de8c5b21f', NULL, NULL, 0, '2026-12-31 13:18:10.303988+00', '2026-12-31 13:18:10.303988+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{"on_failure": "hold", "newest_first": false}', '{"key":"a/b","number":3}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (8, '4a1edabee56b7f927019', 'note', 'action', 'cancelled', 'note/4a1edabee56b7f927019', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:09.37299+00', '2036-12-28 13:18:09.37299+00', NULL, NULL, '2026-12-31 13:18:14.225454+00', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, '{}', '{"text":"cancelled"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (14, '8da2a7db1c7aaf9648ed', 'post', 'job', 'failed', 'ledger/a_b~0a94e877dc84b50de8c5b21f', 'head', NULL, 'ledger', 'a/b', '0a94e877dc84b50de8c5b21f', NULL, NULL, 0, '2026-12-31 13:18:10.295279+00', '2026-12-31 13:18:10.295279+00', NULL, '2026-12-31 13:18:11.032336+00', '2026-12-31 13:18:11.091025+00', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 1942479583, 0, 1, 1, 0, 0.0002420900000288384, '{"on_failure": "hold", "newest_first": false}', '{"key":"a/b","number":2}', NULL, NULL, 'ValueError: broken', 'Traceback (most recent call last):
  File "tasks.py", line 57, in post
    raise ValueError("broken")
ValueError: broken
', NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (10, 'd4b53aabd7b96432a0d5', 'spell', 'bulk', 'failed', 'spell/d4b53aabd7b96432a0d5', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:09.412582+00', '2026-12-31 13:18:09.412582+00', NULL, '2026-12-31 13:18:09.935992+00', '2026-12-31 13:18:11.550296+00', NULL, NULL, NULL, NULL, 0, 3, 2, NULL, NULL, 754828789, 0, 0, 0, 0, 0, '{"in_order": true, "list": "2ae8d1c73dd62a6c0360fa50"}', '{}', NULL, NULL, '1 of 3 items failed, which is past max_failures=0, and left 1 unhandled', NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (12, 'a92065fa7708252e4735', 'approve', 'flow', 'pending', 'approve/a92065fa7708252e4735', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:09.481039+00', '2036-12-28 13:18:13.211252+00', NULL, '2026-12-31 13:18:10.276466+00', NULL, NULL, NULL, '{"name": "first", "schema": {"items": {"type": "string"}, "type": "array"}}', false, 1, NULL, 0, NULL, NULL, 6114533215, 0, 0, 1, 1, 0.029296400000021094, '{}', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (9, '818cea59241ec1f49f81', 'add', 'bulk', 'calculating', 'add/818cea59241ec1f49f81', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2026-12-31 13:18:09.396149+00', '2026-12-31 13:18:09.396149+00', NULL, '2026-12-31 13:18:09.836651+00', NULL, NULL, NULL, NULL, NULL, 0, 6, 6, NULL, NULL, 2648628581, 0, 0, 0, 0, 0, '{"on_finish": ["report", "info"]}', '{"amount":5}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.schedules VALUES ('yearly', '{"name":"yearly","task":"note","cron":"0 0 29 2 *","every":null,"tz":"UTC","missed":"none","overlap":false,"args":{"text":"leap"},"version":"f8dae0a7"}', '["f8dae0a7"]', '["note", "report", "add", "spell", "step", "post", "approve", "sign", "close_all", "book"]', '2026-12-31 13:18:05.446101+00', '2026-12-31 13:18:14.776997+00', NULL, '2026-12-31 13:18:05.43259+00', '9b8456c2c9dfe017bf19');
INSERT INTO corral_data.started VALUES ('f392bd44a4132c2050c9', '863449390a248150e998', true, false);
INSERT INTO corral_data.tallies VALUES (29978718, 'close_all', 6, 0);
INSERT INTO corral_data.tallies VALUES (29978718, 'note', 1, 0);
INSERT INTO corral_data.tallies VALUES (29978718, 'sign', 2, 0);
INSERT INTO corral_data.tallies VALUES (29978718, 'post', 1, 1);
INSERT INTO corral_data.tallies VALUES (29978718, 'spell', 1, 1);
INSERT INTO corral_data.tallies VALUES (29978718, 'add', 4, 1);
INSERT INTO corral_data.tallies VALUES (29978718, 'step', 2, 0);
INSERT INTO corral_data.version VALUES ('2');
INSERT INTO public.account VALUES (2, 0, true);
INSERT INTO public.account VALUES (3, 0, true);
INSERT INTO public.account VALUES (1, 5, true);
INSERT INTO public.account VALUES (4, 5, true);
INSERT INTO public.account VALUES (5, 5, true);
INSERT INTO public.account VALUES (6, 5, true);
INSERT INTO public.entry VALUES (1, 'done', 0, NULL);
INSERT INTO public.entry VALUES (2, 'x', 0, 'x');
INSERT INTO public.entry VALUES (3, 'y', 0, 'y');
INSERT INTO public.entry VALUES (4, 'booked', 0, NULL);
INSERT INTO public.entry VALUES (5, 'job 1', 0, NULL);
INSERT INTO public.entry VALUES (6, 'step 1', 0, NULL);
INSERT INTO public.entry VALUES (7, 'one', 0, NULL);
INSERT INTO public.entry VALUES (8, 'asked', 0, NULL);
INSERT INTO public.entry VALUES (9, 'step 2', 0, NULL);
SELECT pg_catalog.setval('corral_data.events_seq_seq', 2, true);
SELECT pg_catalog.setval('corral_data.messages_seq_seq', 1, true);
SELECT pg_catalog.setval('corral_data.old_values_seq_seq', 8, true);
SELECT pg_catalog.setval('corral_data.outbox_seq_seq', 24, true);
SELECT pg_catalog.setval('corral_data.permits_seq_seq', 1, false);
SELECT pg_catalog.setval('corral_data.runs_seq_seq', 15, true);
SELECT pg_catalog.setval('public.entry_id_seq', 9, true);
ALTER TABLE ONLY corral_data.compensations
    ADD CONSTRAINT compensations_pkey PRIMARY KEY (run_id, iteration);
ALTER TABLE ONLY corral_data.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (target, reason);
ALTER TABLE ONLY corral_data.identities
    ADD CONSTRAINT identities_pkey PRIMARY KEY (identity);
ALTER TABLE ONLY corral_data.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (run_id, "position");
ALTER TABLE ONLY corral_data.lanes
    ADD CONSTRAINT lanes_pkey PRIMARY KEY (run_id, lane);
ALTER TABLE ONLY corral_data.limits
    ADD CONSTRAINT limits_pkey PRIMARY KEY (name);
ALTER TABLE ONLY corral_data.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (app_id);
ALTER TABLE ONLY corral_data.old_values
    ADD CONSTRAINT old_values_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.pages
    ADD CONSTRAINT pages_pkey PRIMARY KEY (run_id, first);
ALTER TABLE ONLY corral_data.permits
    ADD CONSTRAINT permits_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.rebuilds
    ADD CONSTRAINT rebuilds_pkey PRIMARY KEY (workflow);
ALTER TABLE ONLY corral_data.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (run_id, first);
ALTER TABLE ONLY corral_data.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (name);
ALTER TABLE ONLY corral_data.failures
    ADD CONSTRAINT setbacks_pkey PRIMARY KEY (run_id, "position");
ALTER TABLE ONLY corral_data.skipped_ticks
    ADD CONSTRAINT skipped_ticks_pkey PRIMARY KEY (schedule, first);
ALTER TABLE ONLY corral_data.started
    ADD CONSTRAINT started_pkey PRIMARY KEY (run_id, child);
ALTER TABLE ONLY corral_data.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (minute, task);
ALTER TABLE ONLY corral_data.version
    ADD CONSTRAINT version_pkey PRIMARY KEY (version_num);
ALTER TABLE ONLY corral_data.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.account
    ADD CONSTRAINT account_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.entry
    ADD CONSTRAINT entry_code_key UNIQUE (code);
ALTER TABLE ONLY public.entry
    ADD CONSTRAINT entry_pkey PRIMARY KEY (id);
CREATE INDEX events_target ON corral_data.events USING btree (target, seq);
CREATE INDEX failures_waiting ON corral_data.failures USING btree (run_id, due, "position") WHERE (due IS NOT NULL);
CREATE INDEX messages_run ON corral_data.messages USING btree (run_id, name, seq);
CREATE INDEX old_values_run ON corral_data.old_values USING btree (run_id, seq);
CREATE INDEX outbox_due ON corral_data.outbox USING btree (due, seq) WHERE ((reason <> 'timer'::text) AND (overflow IS NULL));
CREATE INDEX outbox_overflow ON corral_data.outbox USING btree (overflow, seq) WHERE (overflow IS NOT NULL);
CREATE INDEX outbox_run ON corral_data.outbox USING btree (run_id) WHERE (run_id IS NOT NULL);
CREATE INDEX outbox_timers ON corral_data.outbox USING btree (due, seq) WHERE ((reason = 'timer'::text) AND (overflow IS NULL));
CREATE INDEX permits_line ON corral_data.permits USING btree (name, state, task, seq);
CREATE INDEX permits_run ON corral_data.permits USING btree (run_id);
CREATE UNIQUE INDEX runs_dedupe ON corral_data.runs USING btree (dedupe);
CREATE UNIQUE INDEX runs_id ON corral_data.runs USING btree (id);
CREATE INDEX runs_key ON corral_data.runs USING btree (key_digest, seq) WHERE (key_digest IS NOT NULL);
CREATE INDEX runs_later ON corral_data.runs USING btree (joins_at) WHERE (stage = 'later'::text);
CREATE INDEX runs_live ON corral_data.runs USING btree (workflow, stage, joins_at, seq) WHERE (stage IS NOT NULL);
CREATE UNIQUE INDEX runs_one_head ON corral_data.runs USING btree (workflow) WHERE (stage = 'head'::text);
CREATE INDEX runs_parent ON corral_data.runs USING btree (parent) WHERE (parent IS NOT NULL);
CREATE INDEX runs_schedule ON corral_data.runs USING btree (schedule, seq) WHERE (schedule IS NOT NULL);
CREATE INDEX runs_status ON corral_data.runs USING btree (status, seq);
CREATE INDEX runs_task ON corral_data.runs USING btree (task, seq) WHERE (queue IS NULL);
CREATE INDEX runs_waiting ON corral_data.runs USING btree (seq) WHERE (wait IS NOT NULL);
CREATE INDEX started_child ON corral_data.started USING btree (child);
