CREATE SCHEMA corral_data;
CREATE FUNCTION corral_data.stamp_login() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN NEW.role = current_user; NEW.login = session_user; RETURN NEW; END $$;
CREATE FUNCTION corral_data.stamp_role() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN NEW.role = current_user; RETURN NEW; END $$;
CREATE TABLE corral_data.authors (
    run_id text NOT NULL,
    terms text NOT NULL,
    previewed text,
    stage text,
    login text,
    role text
);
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
    detail text NOT NULL,
    tenant text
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
CREATE TABLE corral_data.files (
    run_id text NOT NULL,
    part bigint NOT NULL,
    digest text,
    content bytea NOT NULL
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
    sharing text,
    gaps text,
    exactness text,
    way text
);
CREATE TABLE corral_data.left_rows (
    run_id text NOT NULL,
    digest text NOT NULL,
    "position" bigint NOT NULL
);
CREATE TABLE corral_data.limits (
    name text NOT NULL,
    last_at timestamp with time zone,
    turns text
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
    content bytea NOT NULL,
    bytes bigint DEFAULT '0'::bigint NOT NULL,
    added text,
    role text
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
    overflow text,
    share text DEFAULT ''::text NOT NULL,
    tenant text DEFAULT ''::text NOT NULL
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
    content text NOT NULL,
    role text
);
CREATE TABLE corral_data.permits (
    seq bigint NOT NULL,
    name text NOT NULL,
    holder text NOT NULL,
    run_id text NOT NULL,
    task text NOT NULL,
    state text NOT NULL,
    worker text,
    at timestamp with time zone NOT NULL,
    level bigint DEFAULT '0'::bigint NOT NULL,
    tenant text DEFAULT ''::text NOT NULL,
    round bigint DEFAULT '0'::bigint NOT NULL
);
CREATE SEQUENCE corral_data.permits_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE corral_data.permits_seq_seq OWNED BY corral_data.permits.seq;
CREATE TABLE corral_data.progress (
    run_id text NOT NULL,
    epoch bigint DEFAULT '0'::bigint NOT NULL,
    call bigint DEFAULT '0'::bigint NOT NULL,
    content text NOT NULL
);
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
CREATE TABLE corral_data.row_index (
    run_id text NOT NULL,
    digest bigint NOT NULL,
    seq bigint NOT NULL,
    table_id text NOT NULL,
    digests bytea NOT NULL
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
    schedule text,
    tenant text,
    priority bigint DEFAULT '0'::bigint NOT NULL,
    expires_at timestamp with time zone,
    debounce_until timestamp with time zone,
    served_by text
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
CREATE TABLE corral_data.tenant_tallies (
    tenant text NOT NULL,
    minute bigint NOT NULL,
    task text NOT NULL,
    done bigint DEFAULT '0'::bigint NOT NULL,
    failed bigint DEFAULT '0'::bigint NOT NULL
);
CREATE TABLE corral_data.uploads (
    id text NOT NULL,
    part bigint NOT NULL,
    person text,
    tenant text,
    task text,
    name text,
    at timestamp with time zone,
    size bigint,
    content bytea
);
CREATE TABLE corral_data.version (
    version_num character varying(32) NOT NULL,
    oldest integer,
    is_finished boolean
);
CREATE TABLE corral_data.workers (
    id text NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    tasks text NOT NULL,
    ui text,
    name text,
    started_at timestamp with time zone,
    slots integer,
    retrying text,
    login text,
    role text,
    calls text,
    groups text,
    keep double precision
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
INSERT INTO corral_data.events VALUES (1, 'e18d5b8d30758804ffe2', '2027-01-02 07:47:47.040901+00', 'ana', 'dashboard', 'started', '', 'acme');
INSERT INTO corral_data.events VALUES (2, '0d764ac69ef0e30e4e41', '2027-01-02 07:47:47.048456+00', 'ana', 'dashboard', 'requested', '', 'acme');
INSERT INTO corral_data.failures VALUES ('a03b8c1ae0735ad4cf59', 1, NULL, 1, 3, '["2", "many"]', 'line 3, column ''amount'', value ''many'': not a number', '');
INSERT INTO corral_data.files VALUES ('a03b8c1ae0735ad4cf59', 0, 'b5bb6a7c38982c8c5c1b70deeb1f426c5bc100588366bc21a6c77389a9713383', '\x7b226e616d65223a2022637265646974732e637376222c2022646967657374223a202262356262366137633338393832633863356331623730646565623166343236633562633130303538383336366263323161366337373338396139373133333833222c20226f7074696f6e73223a207b7d2c20227368617065223a207b22666f726d223a20226669656c6473222c2022636f6c756d6e73223a205b7b226e616d6573223a205b226163636f756e74225d2c20226b696e64223a2022696e7465676572222c20227265717569726564223a20747275652c20226e756c6c61626c65223a2066616c73657d2c207b226e616d6573223a205b22616d6f756e74225d2c20226b696e64223a2022696e7465676572222c20227265717569726564223a20747275652c20226e756c6c61626c65223a2066616c73657d5d2c20226578747261223a202269676e6f7265222c202265787472615f6b696e64223a202274657874222c2022756e7479706564223a2066616c73657d2c202266697273745f6c696e65223a20322c20226d656e6473223a206e756c6c7d');
INSERT INTO corral_data.files VALUES ('a03b8c1ae0735ad4cf59', 1, NULL, '\x78014b4c4ece2fcd2bd149cc05515c863aa65c463ab98979955c007cd30871');
INSERT INTO corral_data.holds VALUES ('line search/tenant=acme/a~1ba3c523e770f3313cc91ab1', 'paused', NULL);
INSERT INTO corral_data.identities VALUES ('65e2eee8c968', 'cbac8ba32fa406c0c1e77656');
INSERT INTO corral_data.lanes VALUES ('a03b8c1ae0735ad4cf59', 0, 1, 1, 1, 0, 0, NULL, NULL, 4010147438, 0, 0, 1, 1, 0.07475268000052893, NULL, NULL, NULL, NULL, '[3, "a handler that sends SQL or looks objects up", null, 0]');
INSERT INTO corral_data.lanes VALUES ('a03b8c1ae0735ad4cf59', 1, 2, 2, 0, 1, 0, NULL, NULL, 3167301761, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('e18d5b8d30758804ffe2', 0, 3, 3, 3, 0, 0, NULL, NULL, 712934860, 0, 0, 3, 1, 0.05537028999970062, '{"account": {"inserted": 0, "changed": 3, "deleted": 0, "sample": [{"change": "changed", "key": [1], "before": {"done": false}, "after": {"done": true}}, {"change": "changed", "key": [2], "before": {"done": false}, "after": {"done": true}}, {"change": "changed", "key": [3], "before": {"done": false}, "after": {"done": true}}], "unlisted": 0}}', NULL, NULL, 'exact', '[1, "", null, 0]');
INSERT INTO corral_data.meta VALUES ('7b9dcd04ca9d89cf0de0eb693fd8d5ea');
INSERT INTO corral_data.old_values VALUES (1, 'a03b8c1ae0735ad4cf59', 1, 1, '0', '[["\"public\".\"account\"", "id", "balance"]]', '\x78017d8fb10e83300c44f77e05ba195530b0e457920c21b14aa4e0201a842ac4bfd7b42075eae67bf69dce7a83f33e2f5ca0aab6aee0c65374bbbde90dc5f589a060302d7d8adee06e2e8b016af89c96919f501a3188ee5d72ec09b6464e41b0462b42a38115c6b4feb0eec3f2ca341f098d1c94d744df342ef4a05922e339c9761df2ff3aecc6a3eef5943862280354bbdb37d71249a9', 236, NULL, 'corral');
INSERT INTO corral_data.old_values VALUES (2, 'e18d5b8d30758804ffe2', 0, 0, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x7801b58f310ec2300c45778ef1e708a9b0f52a498734313452ea546da20a55dc1d9722d10131c1663fdb5f7eba39e805d9b69150c360286d0ccee068609d4b85b301145c8aa5e709b546f0d2fbc4844621452f4ca39246e362e3245838d3bce3792c1bceb781b610ce74a55192da9422595ec3e64eca6f5fb0edd7f9eb31399e83cf1deaeaae7ee07092c0f3ce437df079ef3c9d14feafd63c0097e38338', 419, NULL, 'corral');
INSERT INTO corral_data.outbox VALUES (2, 'greet/tenant=acme/f1d99026e7c79d7fbdb5', 'action', 'start', NULL, '2027-01-02 07:47:46.681328+00', '2036-12-30 07:47:46.679648+00', NULL, NULL, 'greet/high', 'acme');
INSERT INTO corral_data.pages VALUES ('a03b8c1ae0735ad4cf59', 0, 2, '{"items":[{"account":1,"amount":5},["2","many"]],"key_types":null,"lines":[2,3],"errors":{"1":"line 3, column ''amount'', value ''many'': not a number"},"first":0}', 'corral');
INSERT INTO corral_data.pages VALUES ('e18d5b8d30758804ffe2', 0, 3, '{"items":[1,2,3],"key_types":["int"],"lines":null,"errors":{},"first":0}', 'corral');
INSERT INTO corral_data.progress VALUES ('69d21ee8e732729fb94a', 1406379232, 1, '{"done":1,"total":2,"note":"greeting"}');
INSERT INTO corral_data.row_index VALUES ('a03b8c1ae0735ad4cf59', 2212294583, 1, '"public"."account"', '\xb7efdc83');
INSERT INTO corral_data.row_index VALUES ('e18d5b8d30758804ffe2', 2212294583, 2, '"public"."account"', '\xb7efdc83');
INSERT INTO corral_data.row_index VALUES ('e18d5b8d30758804ffe2', 450215437, 2, '"public"."account"', '\x0dbed51a');
INSERT INTO corral_data.row_index VALUES ('e18d5b8d30758804ffe2', 1842515611, 2, '"public"."account"', '\x9b8ed26d');
INSERT INTO corral_data.runs VALUES (1, '69d21ee8e732729fb94a', 'greet', 'action', 'complete', 'greet/tenant=acme/69d21ee8e732729fb94a', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:46.300655+00', '2027-01-02 07:47:46.300655+00', NULL, '2027-01-02 07:47:46.62372+00', '2027-01-02 07:47:46.66724+00', NULL, NULL, NULL, NULL, 1, NULL, 0, NULL, NULL, 1406379233, 0, 0, 1, 1, 0.013963089997560019, '{}', '{"text":"hello"}', NULL, NULL, NULL, NULL, '{"tenant": "acme"}', NULL, NULL, NULL, 'acme', 1, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (2, 'f1d99026e7c79d7fbdb5', 'greet', 'action', 'pending', 'greet/tenant=acme/f1d99026e7c79d7fbdb5', 'later', '2036-12-30 07:47:46.679648+00', NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:46.679648+00', '2036-12-30 07:47:46.679648+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{}', '{"text":"later"}', NULL, NULL, NULL, NULL, '{"tenant": "acme"}', NULL, NULL, NULL, 'acme', 1, '2046-12-28 07:47:46.679648+00', NULL, NULL);
INSERT INTO corral_data.runs VALUES (3, 'ee6fac01fab31dfbff99', 'reindex', 'job', 'pending', 'search/tenant=acme/a~1ba3c523e770f3313cc91ab1', 'ready', NULL, 'search', 'a', '1ba3c523e770f3313cc91ab1', NULL, NULL, 0, '2027-01-02 07:47:46.690973+00', '2027-01-02 07:47:46.690973+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{"on_failure": "continue", "newest_first": false, "debounce": 0.1, "debounce_at_most": 1.0}', '{"key":"a","number":1}', NULL, NULL, NULL, NULL, '{"tenant": "acme"}', NULL, NULL, NULL, 'acme', 0, NULL, '2027-01-02 07:47:47.690973+00', NULL);
INSERT INTO corral_data.runs VALUES (4, '65f80d0fa6ca4de5b0bf', 'reindex', 'job', 'pending', 'search/tenant=acme/a~1ba3c523e770f3313cc91ab1', 'ready', NULL, 'search', 'a', '1ba3c523e770f3313cc91ab1', NULL, NULL, 0, '2027-01-02 07:47:46.690973+00', '2027-01-02 07:47:46.690973+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{"on_failure": "continue", "newest_first": false, "debounce": 0.1, "debounce_at_most": 1.0}', '{"key":"a","number":2}', NULL, NULL, NULL, NULL, '{"tenant": "acme"}', NULL, NULL, NULL, 'acme', 0, NULL, '2027-01-02 07:47:47.690973+00', NULL);
INSERT INTO corral_data.runs VALUES (5, 'a03b8c1ae0735ad4cf59', 'credit', 'bulk', 'failed', 'credit/tenant=acme/a03b8c1ae0735ad4cf59', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:46.69477+00', '2027-01-02 07:47:46.69477+00', NULL, '2027-01-02 07:47:46.775144+00', '2027-01-02 07:47:47.023769+00', NULL, NULL, NULL, NULL, 0, 2, 2, NULL, NULL, 3119015225, 0, 0, 0, 0, 0, '{"undoable": true, "list": "41a2624adc71a534d5582ca6"}', '{}', NULL, NULL, '1 of 2 items failed', NULL, '{"tenant": "acme"}', NULL, NULL, NULL, 'acme', 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (7, '0d764ac69ef0e30e4e41', 'close', 'bulk', 'pending', 'close/tenant=acme/0d764ac69ef0e30e4e41', NULL, NULL, NULL, NULL, NULL, NULL, 'e18d5b8d30758804ffe2', 0, '2027-01-02 07:47:47.044671+00', '2027-01-02 07:47:47.044671+00', NULL, NULL, NULL, NULL, '{"kind":"approval","subject":"ana","detail":"","task":"","since":"2027-01-02T07:47:47.044671Z","tried":[]}', NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{"request": {"by": "ana", "verdict": null, "decided_by": null, "decided_at": null, "comment": ""}, "preview": "e18d5b8d30758804ffe2", "approval": true, "code": "33b911a277a52c9bed4aa4e6"}', '{}', NULL, NULL, NULL, NULL, '{"tenant": "acme"}', NULL, NULL, NULL, 'acme', 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (8, '4742f36a5d6f71eb0a82', 'reindex', 'job', 'complete', 'search/tenant=bolt/a~1ba3c523e770f3313cc91ab1', NULL, NULL, 'search', 'a', '1ba3c523e770f3313cc91ab1', NULL, NULL, 0, '2027-01-02 07:47:47.052017+00', '2027-01-02 07:47:47.052017+00', NULL, '2027-01-02 07:47:47.205926+00', '2027-01-02 07:47:47.213772+00', NULL, NULL, NULL, NULL, 1, NULL, 0, NULL, NULL, 3486448157, 0, 0, 1, 1, 0.005871060002391459, '{"on_failure": "continue", "newest_first": false, "debounce": 0.1, "debounce_at_most": 1.0}', '{"key":"a","number":3}', NULL, NULL, NULL, NULL, '{"tenant": "bolt"}', NULL, NULL, NULL, 'bolt', 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (6, 'e18d5b8d30758804ffe2', 'close', 'bulk', 'complete', 'close/tenant=acme/e18d5b8d30758804ffe2', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:47.037886+00', '2027-01-02 07:47:47.037886+00', NULL, '2027-01-02 07:47:47.168528+00', '2027-01-02 07:47:47.481079+00', NULL, NULL, NULL, NULL, 0, 3, 3, NULL, NULL, 11966422, 0, 0, 0, 0, 0, '{"dry_run": true, "approval": true, "code": "33b911a277a52c9bed4aa4e6"}', '{}', NULL, NULL, NULL, NULL, '{"tenant": "acme"}', NULL, NULL, NULL, 'acme', 0, NULL, NULL, NULL);
INSERT INTO corral_data.tallies VALUES (29981267, 'credit', 1, 1);
INSERT INTO corral_data.tallies VALUES (29981267, 'greet', 1, 0);
INSERT INTO corral_data.tallies VALUES (29981267, 'reindex', 1, 0);
INSERT INTO corral_data.tenant_tallies VALUES ('acme', 29981267, 'credit', 1, 1);
INSERT INTO corral_data.tenant_tallies VALUES ('acme', 29981267, 'greet', 1, 0);
INSERT INTO corral_data.tenant_tallies VALUES ('bolt', 29981267, 'reindex', 1, 0);
INSERT INTO corral_data.version VALUES ('3', 3, true);
INSERT INTO public.account VALUES (2, 0, false);
INSERT INTO public.account VALUES (3, 0, false);
INSERT INTO public.account VALUES (1, 5, false);
INSERT INTO public.entry VALUES (1, 'hello for acme', 0, NULL);
INSERT INTO public.entry VALUES (2, 'a 3 for bolt', 0, NULL);
SELECT pg_catalog.setval('corral_data.events_seq_seq', 2, true);
SELECT pg_catalog.setval('corral_data.messages_seq_seq', 1, false);
SELECT pg_catalog.setval('corral_data.old_values_seq_seq', 2, true);
SELECT pg_catalog.setval('corral_data.outbox_seq_seq', 6, true);
SELECT pg_catalog.setval('corral_data.permits_seq_seq', 1, false);
SELECT pg_catalog.setval('corral_data.runs_seq_seq', 8, true);
SELECT pg_catalog.setval('public.entry_id_seq', 2, true);
ALTER TABLE ONLY corral_data.authors
    ADD CONSTRAINT authors_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY corral_data.compensations
    ADD CONSTRAINT compensations_pkey PRIMARY KEY (run_id, iteration);
ALTER TABLE ONLY corral_data.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY corral_data.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (run_id, part);
ALTER TABLE ONLY corral_data.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (target, reason);
ALTER TABLE ONLY corral_data.identities
    ADD CONSTRAINT identities_pkey PRIMARY KEY (identity);
ALTER TABLE ONLY corral_data.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (run_id, "position");
ALTER TABLE ONLY corral_data.lanes
    ADD CONSTRAINT lanes_pkey PRIMARY KEY (run_id, lane);
ALTER TABLE ONLY corral_data.left_rows
    ADD CONSTRAINT left_rows_pkey PRIMARY KEY (run_id, digest, "position");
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
ALTER TABLE ONLY corral_data.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY corral_data.rebuilds
    ADD CONSTRAINT rebuilds_pkey PRIMARY KEY (workflow);
ALTER TABLE ONLY corral_data.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (run_id, first);
ALTER TABLE ONLY corral_data.row_index
    ADD CONSTRAINT row_index_pkey PRIMARY KEY (run_id, digest, seq, table_id);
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
ALTER TABLE ONLY corral_data.tenant_tallies
    ADD CONSTRAINT tenant_tallies_pkey PRIMARY KEY (tenant, minute, task);
ALTER TABLE ONLY corral_data.uploads
    ADD CONSTRAINT uploads_pkey PRIMARY KEY (id, part);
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
CREATE INDEX events_tenant ON corral_data.events USING btree (tenant, seq) WHERE (tenant IS NOT NULL);
CREATE INDEX failures_waiting ON corral_data.failures USING btree (run_id, due, "position") WHERE (due IS NOT NULL);
CREATE INDEX files_digest ON corral_data.files USING btree (digest) WHERE (digest IS NOT NULL);
CREATE INDEX messages_run ON corral_data.messages USING btree (run_id, name, seq);
CREATE INDEX old_values_run ON corral_data.old_values USING btree (run_id, seq);
CREATE INDEX outbox_due ON corral_data.outbox USING btree (due, seq) WHERE ((reason <> 'timer'::text) AND (overflow IS NULL));
CREATE INDEX outbox_due_turns ON corral_data.outbox USING btree (share, tenant, due, seq) WHERE ((reason <> 'timer'::text) AND (overflow IS NULL));
CREATE INDEX outbox_overflow ON corral_data.outbox USING btree (overflow, tenant, seq) WHERE (overflow IS NOT NULL);
CREATE INDEX outbox_run ON corral_data.outbox USING btree (run_id) WHERE (run_id IS NOT NULL);
CREATE INDEX outbox_timer_turns ON corral_data.outbox USING btree (share, tenant, due, seq) WHERE ((reason = 'timer'::text) AND (overflow IS NULL));
CREATE INDEX outbox_timers ON corral_data.outbox USING btree (due, seq) WHERE ((reason = 'timer'::text) AND (overflow IS NULL));
CREATE INDEX permits_line ON corral_data.permits USING btree (state, name, level, task, round, seq);
CREATE INDEX permits_rounds ON corral_data.permits USING btree (tenant, task, level, name, round);
CREATE INDEX permits_run ON corral_data.permits USING btree (run_id);
CREATE UNIQUE INDEX runs_dedupe ON corral_data.runs USING btree (dedupe);
CREATE INDEX runs_expiring ON corral_data.runs USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX runs_finished ON corral_data.runs USING btree (finished_at, seq) WHERE (finished_at IS NOT NULL);
CREATE UNIQUE INDEX runs_id ON corral_data.runs USING btree (id);
CREATE INDEX runs_key ON corral_data.runs USING btree (key_digest, seq) WHERE (key_digest IS NOT NULL);
CREATE INDEX runs_later ON corral_data.runs USING btree (joins_at) WHERE (stage = 'later'::text);
CREATE INDEX runs_live ON corral_data.runs USING btree (workflow, stage, joins_at, seq) WHERE (stage IS NOT NULL);
CREATE UNIQUE INDEX runs_one_head ON corral_data.runs USING btree (workflow) WHERE (stage = 'head'::text);
CREATE INDEX runs_parent ON corral_data.runs USING btree (parent) WHERE (parent IS NOT NULL);
CREATE INDEX runs_schedule ON corral_data.runs USING btree (schedule, seq) WHERE (schedule IS NOT NULL);
CREATE INDEX runs_served ON corral_data.runs USING btree (served_by) WHERE (served_by IS NOT NULL);
CREATE INDEX runs_status ON corral_data.runs USING btree (status, seq);
CREATE INDEX runs_task ON corral_data.runs USING btree (task, seq) WHERE (queue IS NULL);
CREATE INDEX runs_tenant ON corral_data.runs USING btree (tenant, seq) WHERE (context IS NOT NULL);
CREATE INDEX runs_waiting ON corral_data.runs USING btree (seq) WHERE (wait IS NOT NULL);
CREATE INDEX started_child ON corral_data.started USING btree (child);
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON corral_data.authors FOR EACH ROW EXECUTE FUNCTION corral_data.stamp_login();
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE OF seq, run_id, shapes, content, role ON corral_data.old_values FOR EACH ROW EXECUTE FUNCTION corral_data.stamp_role();
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON corral_data.pages FOR EACH ROW EXECUTE FUNCTION corral_data.stamp_role();
