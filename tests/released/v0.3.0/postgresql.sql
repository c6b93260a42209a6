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
INSERT INTO corral_data.compensations VALUES ('6b8b84b3c2039f719845', 2, 'note', '{"text":"unbooked"}', NULL, NULL);
INSERT INTO corral_data.events VALUES (1, '36f9f417e5aacdae7fa2', '2027-01-02 07:47:44.324877+00', 'Someone', 'Temporal', 'paused', '(request 1 to execution b26aeb49-9cc3-41bd-95d3-e3a415159ba1)', NULL);
INSERT INTO corral_data.events VALUES (2, '36f9f417e5aacdae7fa2', '2027-01-02 07:47:44.346551+00', 'Someone', 'Temporal', 'cancelled', '(request 2 to execution b26aeb49-9cc3-41bd-95d3-e3a415159ba1)', NULL);
INSERT INTO corral_data.failures VALUES ('b81e0f504a0be5573166', 1, NULL, 1, NULL, '"two"', 'ValueError: broken', 'Traceback (most recent call last):
  File "tasks.py", line 42, in spell
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO corral_data.failures VALUES ('405eeafc26f16578852a', 1, NULL, 1, NULL, '2', 'ValueError: broken', 'Traceback (most recent call last):
  File "tasks.py", line 33, in add
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO corral_data.failures VALUES ('405eeafc26f16578852a', 2, '2036-12-30 07:47:42.511328+00', 1, NULL, '3', 'Retry', 'Traceback (most recent call last):
  File "tasks.py", line 35, in add
    raise Retry(after=DECADE)
corral.model.context.Retry
');
INSERT INTO corral_data.holds VALUES ('schedule yearly', 'paused', NULL);
INSERT INTO corral_data.holds VALUES ('b81e0f504a0be5573166', 'failing', NULL);
INSERT INTO corral_data.holds VALUES ('405eeafc26f16578852a', 'paused', NULL);
INSERT INTO corral_data.holds VALUES ('36f9f417e5aacdae7fa2', 'paused', NULL);
INSERT INTO corral_data.identities VALUES ('c3e525d843f9', '930be37216d9957dafc83bb5');
INSERT INTO corral_data.journal VALUES ('6b8b84b3c2039f719845', 0, '{"point":"commit","actions":[["note",1],["start note",1],["compensation note",1]],"patches":[],"at":1798876061.8696,"started":["55bc6469a6568c1a46f8"]}');
INSERT INTO corral_data.journal VALUES ('2a8248570532ac0d039e', 0, '{"point":"call","actions":[["note",1]],"patches":[],"at":1798876062.294931,"value":"\"ASKED\""}');
INSERT INTO corral_data.journal VALUES ('2a8248570532ac0d039e', 1, '{"point":"sleep","actions":[],"patches":[],"at":1798876062.437238}');
INSERT INTO corral_data.journal VALUES ('2a8248570532ac0d039e', 2, '{"point":"end of sleep","actions":[],"patches":[],"at":1798876062.570328}');
INSERT INTO corral_data.journal VALUES ('2a8248570532ac0d039e', 3, '{"point":"wait_for first","actions":[],"patches":[],"at":1798876062.669424}');
INSERT INTO corral_data.lanes VALUES ('2e2cb81c7f2eff37fb64', 0, 2, 2, 1, 0, 0, NULL, NULL, 58035090, 0, 0, 1, 1, 0.07159752000006847, NULL, NULL, NULL, NULL, '[5, "a handler that is not `database_only`", 0, 0]');
INSERT INTO corral_data.lanes VALUES ('2e2cb81c7f2eff37fb64', 1, 1, 1, 1, 0, 0, NULL, NULL, 4048741122, 0, 0, 1, 1, 0.05804913000247325, NULL, NULL, NULL, NULL, '[5, "a handler that is not `database_only`", 0, 0]');
INSERT INTO corral_data.lanes VALUES ('405eeafc26f16578852a', 0, 5, 5, 3, 0, 0, NULL, NULL, 9070719266, 0, 0, 3, 3, 0.03165203999742516, NULL, NULL, NULL, NULL, '[5, "a handler that is not `database_only`", 0, 0]');
INSERT INTO corral_data.lanes VALUES ('405eeafc26f16578852a', 1, 6, 6, 1, 1, 0, NULL, NULL, 6816441026, 0, 0, 3, 1, 0.004961790000379551, NULL, NULL, NULL, NULL, '[5, "a handler that is not `database_only`", 0, 0]');
INSERT INTO corral_data.lanes VALUES ('9846ae86868175be96d2', 0, 6, 6, 3, 0, 0, NULL, NULL, 1456617648, 0, 0, 2, 2, 0.056776630000968, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('9846ae86868175be96d2', 1, 4, 4, 3, 0, 0, NULL, NULL, 8290910486, 0, 0, 2, 2, 0.058629249997466104, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('9846ae86868175be96d2', 2, 0, 0, 0, 0, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('9846ae86868175be96d2', 3, 0, 0, 0, 0, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('9846ae86868175be96d2', 4, 0, 0, 0, 0, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('9846ae86868175be96d2', 5, 0, 0, 0, 0, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.lanes VALUES ('b81e0f504a0be5573166', 0, 2, 3, 1, 1, 0, NULL, NULL, 3787590710, 0, 0, 3, 1, 0.007321509998291731, NULL, NULL, NULL, NULL, NULL);
INSERT INTO corral_data.messages VALUES (1, '2a8248570532ac0d039e', 'second', '2027-01-02 07:47:42.053731+00', NULL, '"early"');
INSERT INTO corral_data.meta VALUES ('5dded04e62920fbbd93a76edba701b3c');
INSERT INTO corral_data.old_values VALUES (1, '2e2cb81c7f2eff37fb64', 1, 1, '0', '[["\"public\".\"entry\"", "id", "text", "number", "code"]]', '\x78017d8fb10e83300c44f77e457533aa5a75cbaf240c815810291894260da8eabfd7017565b17d3eeb59a7b1a2bde80f92ed0241c160c95df0bdc1cd8038c5cd000dfa39e4895f501ade894eb426699ca78ee2ee3b42db600e0e8a7308e25191738da7ec757d23f5fe9feb69618a95781791b6850e3a271a0ee468a3ed13c5ebdbc6cdf3206ffc892b9432ce6721d84e35e29e4a60c5bb34423dbeed0f7c2c5405', 262, NULL, 'corral');
INSERT INTO corral_data.old_values VALUES (2, '2e2cb81c7f2eff37fb64', 1, 1, '0', '[["\"public\".\"entry\"", "id", "text", "number", "code"]]', '\x78017d8fb10e83300c44f77e457533aa68c7fc4ac210880591824169521a55fdf73aa0ae2cb6cf673deb340aba8bfe20d93e10140cd6dc073f18dc0c88532c0668302c21cffc84d2f04e74a27792c679ee29eebe23740d96e0a03887201e6d72aef190bdae6fa4b6ffb99e6e4cb1125b11a9ac74d039d17820271bed90285e5f3616cfa3bcf127ae50b669390bc176ae11f75402dbbc4b13d4fddbfd007dbb5407', 262, NULL, 'corral');
INSERT INTO corral_data.old_values VALUES (3, '9846ae86868175be96d2', 1, 1, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78017d8e310ec3200c45f71ee3cf51d5ac5c053210701b24624709085555ef5ea374e8d4cdffd97efa769c2ef685e2e74c3070d8ea9c5370b83af810a47271c08020b9ae7cc058a4a8390a13a60192a3328b5183c5dde743b172a6f6c3cb5e4f2c8d69ef969bde94e746a7910b3d6857ed2c92c97337b745c77f95d8af7dff6da9cf2dc5b2c08cefe9031d5343ab', 214, NULL, 'corral');
INSERT INTO corral_data.old_values VALUES (4, '9846ae86868175be96d2', 1, 1, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78017d8e310e83300c45f71ee3cfa86a19b94a9221246e410a36824451857af73aa243a76efecff6d337bdbb9803d98f8930c0622d639a83c5d5c2872085b3053a044965e11d83c11c35476182eb20292a33e835183c7cda152b67aa3f3c6fe5c45299b666b9e94d7ead741a39d39336d58e22893c37739d74fc5789fdd2f6df96fa5ce798270cf7b7fb001f2c43ae', 214, NULL, 'corral');
INSERT INTO corral_data.old_values VALUES (5, '9846ae86868175be96d2', 2, 2, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78017d8eb10ec2300c4477be02dd1c21aa76eaaf2419d2c4d04aa953b5a92284f8771ccac4c064dff9d967ddaa73674ffa89ec8648e861b0ec439cbcc1c5c0799f76ce0650f029ee336fe835a6203a242658851483781aad789d181a3717371275542b0c53f961f2ba57e4532a910ad35a8f5f5523323f163aa238d39d564187942239ae916594f6dfafece63affbe2fcb650a7944dfbcec1bad6e4a81', 242, NULL, 'corral');
INSERT INTO corral_data.old_values VALUES (6, '9846ae86868175be96d2', 2, 2, '0', '[["\"public\".\"account\"", "id", "done"]]', '\x78017d8eb10ec2300c4477be02dd1c213ab4437f25c9902686564a9daa4d1521c4bfe350260626fbcecf3eeb569d3b7bd24f643744420f83651fe2e40d2e06cefbb4733680824f719f7943af3105d12131c12aa418c4d368c5ebc4d0b8b9b891a8a35a6198ca0f93d7bd229f52895498d67afcaa1a91f9b1d011c599eeb40a3aa414c9718d2ca3b4ff7e6537d7f9f77d592e53c823fae665dfb5c44a8d', 242, NULL, 'corral');
INSERT INTO corral_data.outbox VALUES (18, 'step/76f0492f003dccd17e29', 'chain', 'timer', NULL, '2027-01-02 07:47:42.253806+00', '2027-01-02 07:47:44.743154+00', NULL, NULL, 'step', '');
INSERT INTO corral_data.outbox VALUES (19, 'note/55bc6469a6568c1a46f8', 'action', 'timer', NULL, '2027-01-02 07:47:43.077365+00', '2036-12-30 07:47:42.879996+00', NULL, NULL, 'note', '');
INSERT INTO corral_data.outbox VALUES (20, 'note/5d8dedc5c65d590509aa', 'action', 'timer', NULL, '2027-01-02 07:47:43.638058+00', '2036-12-30 07:47:43.041482+00', NULL, NULL, 'note', '');
INSERT INTO corral_data.outbox VALUES (21, 'step/76f0492f003dccd17e29', 'chain', 'timer', NULL, '2027-01-02 07:47:43.787118+00', '2036-12-30 07:47:44.783488+00', NULL, NULL, 'step', '');
INSERT INTO corral_data.outbox VALUES (23, 'note/36f9f417e5aacdae7fa2', 'action', 'timer', NULL, '2027-01-02 07:47:44.178983+00', '2036-12-30 07:47:43.043231+00', NULL, NULL, 'note', '');
INSERT INTO corral_data.pages VALUES ('2e2cb81c7f2eff37fb64', 0, 2, '{"items":["x","y"],"key_types":null,"lines":[],"errors":{},"first":0}', 'corral');
INSERT INTO corral_data.pages VALUES ('9846ae86868175be96d2', 0, 6, '{"items":[1,2,3,4,5,6],"key_types":null,"lines":null,"errors":{},"first":0,"table":"account (id)"}', 'corral');
INSERT INTO corral_data.pages VALUES ('b81e0f504a0be5573166', 0, 3, '{"items":["one","two","three"],"key_types":null,"lines":[],"errors":{},"first":0}', 'corral');
INSERT INTO corral_data.pages VALUES ('405eeafc26f16578852a', 0, 6, '{"items":[1,2,3,4,5,6],"key_types":["int"],"lines":null,"errors":{},"first":0}', 'corral');
INSERT INTO corral_data.results VALUES ('2e2cb81c7f2eff37fb64', 0, '{"0": "\"x for acme\""}');
INSERT INTO corral_data.results VALUES ('2e2cb81c7f2eff37fb64', 1, '{"1": "\"y for acme\""}');
INSERT INTO corral_data.row_index VALUES ('2e2cb81c7f2eff37fb64', 1842515611, 1, '"public"."entry"', '\x9b8ed26d');
INSERT INTO corral_data.row_index VALUES ('2e2cb81c7f2eff37fb64', 2363233923, 1, '', '\x8316dc8c');
INSERT INTO corral_data.row_index VALUES ('2e2cb81c7f2eff37fb64', 450215437, 2, '"public"."entry"', '\x0dbed51a');
INSERT INTO corral_data.row_index VALUES ('2e2cb81c7f2eff37fb64', 4225443349, 2, '', '\x1526dbfb');
INSERT INTO corral_data.row_index VALUES ('9846ae86868175be96d2', 2212294583, 3, '"public"."account"', '\xb7efdc83');
INSERT INTO corral_data.row_index VALUES ('9846ae86868175be96d2', 450215437, 4, '"public"."account"', '\x0dbed51a');
INSERT INTO corral_data.row_index VALUES ('9846ae86868175be96d2', 1842515611, 5, '"public"."account"', '\x9b8ed26d');
INSERT INTO corral_data.row_index VALUES ('9846ae86868175be96d2', 4088798008, 5, '"public"."account"', '\x381bb6f3');
INSERT INTO corral_data.row_index VALUES ('9846ae86868175be96d2', 2226203566, 6, '"public"."account"', '\xae2bb184');
INSERT INTO corral_data.row_index VALUES ('9846ae86868175be96d2', 498629140, 6, '"public"."account"', '\x147ab81d');
INSERT INTO corral_data.runs VALUES (3, '2cb8c2c925c5a0d148f6', 'corral.schedule:yearly:f8dae0a7', 'chain', 'cancelled', 'corral.schedule:yearly:f8dae0a7/2cb8c2c925c5a0d148f6', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:40.866529+00', '2028-02-29 00:00:00+00', NULL, NULL, '2027-01-02 07:47:42.033453+00', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, '{}', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (1, 'b682e4f7f536cafc8bf5', 'note', 'action', 'complete', 'note/b682e4f7f536cafc8bf5', NULL, NULL, NULL, NULL, NULL, '40462d9ad711941adbad43f4', NULL, 0, '2027-01-02 07:47:40.635102+00', '2027-01-02 07:47:40.635102+00', NULL, '2027-01-02 07:47:40.988565+00', '2027-01-02 07:47:41.049958+00', NULL, NULL, NULL, NULL, 1, NULL, 0, NULL, NULL, 512532522, 0, 0, 1, 1, 0.028179680000903318, '{}', '{"text":"done"}', NULL, '"DONE"', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (7, '5d8dedc5c65d590509aa', 'note', 'action', 'pending', 'note/5d8dedc5c65d590509aa', 'later', '2036-12-30 07:47:42.041482+00', NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:42.041482+00', '2036-12-30 07:47:42.041482+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{}', '{"text":"later"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (2, '2e2cb81c7f2eff37fb64', 'sign', 'bulk', 'complete', 'sign/2e2cb81c7f2eff37fb64', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:40.825266+00', '2027-01-02 07:47:40.825266+00', NULL, '2027-01-02 07:47:40.998232+00', '2027-01-02 07:47:41.254993+00', NULL, NULL, NULL, NULL, 0, 2, 2, NULL, NULL, 2087179649, 0, 0, 0, 0, 0, '{"undoable": true, "keep_results": true, "list": "b2d2f9f9002fea2a4104bb00"}', '{}', NULL, NULL, NULL, NULL, '{"tenant": "acme"}', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (4, '9846ae86868175be96d2', 'close_all', 'bulk', 'complete', 'close_all/9846ae86868175be96d2', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:41.295452+00', '2027-01-02 07:47:41.295452+00', NULL, '2027-01-02 07:47:41.39294+00', '2027-01-02 07:47:41.616436+00', NULL, NULL, NULL, NULL, 0, 6, 6, NULL, NULL, 2382428183, 0, 0, 0, 0, 0, '{"undoable": true}', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (10, 'b81e0f504a0be5573166', 'spell', 'bulk', 'failed', 'spell/b81e0f504a0be5573166', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:42.045632+00', '2027-01-02 07:47:42.045632+00', NULL, '2027-01-02 07:47:42.172605+00', '2027-01-02 07:47:42.475467+00', NULL, NULL, NULL, NULL, 0, 3, 3, NULL, NULL, 3594906823, 0, 0, 0, 0, 0, '{"in_order": true, "list": "2ae8d1c73dd62a6c0360fa50"}', '{}', NULL, NULL, '1 of 3 items failed, which is past max_failures=0, and left 1 unhandled', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (6, '55bc6469a6568c1a46f8', 'note', 'action', 'pending', 'note/55bc6469a6568c1a46f8', 'later', '2036-12-30 07:47:41.879996+00', NULL, NULL, NULL, NULL, '6b8b84b3c2039f719845', 1, '2027-01-02 07:47:41.879996+00', '2036-12-30 07:47:41.879996+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{"wakes": ["book/6b8b84b3c2039f719845"]}', '{"text":"reminder"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (5, '6b8b84b3c2039f719845', 'book', 'flow', 'pending', 'book/6b8b84b3c2039f719845', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:41.636148+00', '2027-01-02 07:47:41.8696+00', NULL, '2027-01-02 07:47:41.760887+00', NULL, NULL, '{"kind":"run","subject":"55bc6469a6568c1a46f8","detail":"note","task":"","since":"2027-01-02T07:47:42.012065Z","tried":[]}', NULL, true, 1, NULL, 0, NULL, NULL, 21419446, 0, 0, 1, 1, 0.0031178200006252155, '{}', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (13, 'ff7a626fbfac118b8aaf', 'post', 'job', 'complete', 'ledger/a_b~0a94e877dc84b50de8c5b21f', NULL, NULL, 'ledger', 'a/b', '0a94e877dc84b50de8c5b21f', NULL, NULL, 0, '2027-01-02 07:47:42.064646+00', '2027-01-02 07:47:42.064646+00', NULL, '2027-01-02 07:47:42.184824+00', '2027-01-02 07:47:42.19932+00', NULL, NULL, NULL, NULL, 1, NULL, 0, NULL, NULL, 3142836855, 0, 0, 1, 1, 0.004529069999989588, '{"on_failure": "hold", "newest_first": false}', '{"key":"a/b","number":1}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (11, '76f0492f003dccd17e29', 'step', 'chain', 'pending', 'step/76f0492f003dccd17e29', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:42.048811+00', '2036-12-30 07:47:43.783488+00', NULL, '2027-01-02 07:47:42.230043+00', NULL, NULL, NULL, NULL, NULL, 2, NULL, 0, NULL, NULL, 3550315596, 0, 0, 2, 2, 0.007450049997714814, '{}', '{"number":1}', '{"task": "step", "args": "{\"number\":3}", "options": {}}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (15, 'af6570b00d1641ae2fe9', 'post', 'job', 'pending', 'ledger/a_b~0a94e877dc84b50de8c5b21f', 'ready', NULL, 'ledger', 'a/b', '0a94e877dc84b50de8c5b21f', NULL, NULL, 0, '2027-01-02 07:47:42.24244+00', '2027-01-02 07:47:42.24244+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, '{"on_failure": "hold", "newest_first": false}', '{"key":"a/b","number":3}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (12, '2a8248570532ac0d039e', 'approve', 'flow', 'pending', 'approve/2a8248570532ac0d039e', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:42.050698+00', '2036-12-30 07:47:42.669424+00', NULL, '2027-01-02 07:47:42.165153+00', NULL, NULL, NULL, '{"name": "first", "schema": {"items": {"type": "string"}, "type": "array"}}', false, 1, NULL, 0, NULL, NULL, 9243141334, 0, 0, 1, 1, 0.0046073200028331485, '{}', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (8, '36f9f417e5aacdae7fa2', 'note', 'action', 'cancelled', 'note/36f9f417e5aacdae7fa2', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:42.043231+00', '2036-12-30 07:47:42.043231+00', NULL, NULL, '2027-01-02 07:47:44.346551+00', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 1, 0, 0, 0, 0, 0, '{}', '{"text":"cancelled"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (9, '405eeafc26f16578852a', 'add', 'bulk', 'calculating', 'add/405eeafc26f16578852a', 'head', NULL, NULL, NULL, NULL, NULL, NULL, 0, '2027-01-02 07:47:42.044472+00', '2027-01-02 07:47:42.044472+00', NULL, '2027-01-02 07:47:42.180766+00', NULL, NULL, NULL, NULL, NULL, 0, 6, 6, NULL, NULL, 1444520953, 0, 0, 0, 0, 0, '{"on_finish": ["report", "info"]}', '{"amount":5}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.runs VALUES (14, '1390154ab4772e3e6329', 'post', 'job', 'failed', 'ledger/a_b~0a94e877dc84b50de8c5b21f', 'head', NULL, 'ledger', 'a/b', '0a94e877dc84b50de8c5b21f', NULL, NULL, 0, '2027-01-02 07:47:42.233192+00', '2027-01-02 07:47:42.233192+00', NULL, '2027-01-02 07:47:42.428425+00', '2027-01-02 07:47:42.441236+00', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 2566661891, 0, 1, 1, 0, 0.00012238999988767318, '{"on_failure": "hold", "newest_first": false}', '{"key":"a/b","number":2}', NULL, NULL, 'ValueError: broken', 'Traceback (most recent call last):
  File "tasks.py", line 57, in post
    raise ValueError("broken")
ValueError: broken
', NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO corral_data.schedules VALUES ('yearly', '{"name":"yearly","task":"note","cron":"0 0 29 2 *","every":null,"tz":"UTC","missed":"none","overlap":false,"args":{"text":"leap"},"version":"f8dae0a7"}', '["f8dae0a7"]', '["note", "report", "add", "spell", "step", "post", "approve", "sign", "close_all", "book"]', '2027-01-02 07:47:40.871956+00', '2027-01-02 07:47:43.903606+00', NULL, '2027-01-02 07:47:40.866529+00', '2cb8c2c925c5a0d148f6');
INSERT INTO corral_data.started VALUES ('6b8b84b3c2039f719845', '55bc6469a6568c1a46f8', true, false);
INSERT INTO corral_data.tallies VALUES (29981267, 'add', 4, 1);
INSERT INTO corral_data.tallies VALUES (29981267, 'close_all', 6, 0);
INSERT INTO corral_data.tallies VALUES (29981267, 'note', 1, 0);
INSERT INTO corral_data.tallies VALUES (29981267, 'post', 1, 1);
INSERT INTO corral_data.tallies VALUES (29981267, 'sign', 2, 0);
INSERT INTO corral_data.tallies VALUES (29981267, 'spell', 1, 1);
INSERT INTO corral_data.tallies VALUES (29981267, 'step', 2, 0);
INSERT INTO corral_data.version VALUES ('3', 3, true);
INSERT INTO public.account VALUES (2, 0, true);
INSERT INTO public.account VALUES (3, 0, true);
INSERT INTO public.account VALUES (1, 5, true);
INSERT INTO public.account VALUES (4, 5, true);
INSERT INTO public.account VALUES (5, 5, true);
INSERT INTO public.account VALUES (6, 5, true);
INSERT INTO public.entry VALUES (1, 'done', 0, NULL);
INSERT INTO public.entry VALUES (2, 'y', 0, 'y');
INSERT INTO public.entry VALUES (3, 'x', 0, 'x');
INSERT INTO public.entry VALUES (4, 'booked', 0, NULL);
INSERT INTO public.entry VALUES (5, 'job 1', 0, NULL);
INSERT INTO public.entry VALUES (6, 'step 1', 0, NULL);
INSERT INTO public.entry VALUES (7, 'asked', 0, NULL);
INSERT INTO public.entry VALUES (8, 'one', 0, NULL);
INSERT INTO public.entry VALUES (9, 'step 2', 0, NULL);
SELECT pg_catalog.setval('corral_data.events_seq_seq', 2, true);
SELECT pg_catalog.setval('corral_data.messages_seq_seq', 1, true);
SELECT pg_catalog.setval('corral_data.old_values_seq_seq', 6, true);
SELECT pg_catalog.setval('corral_data.outbox_seq_seq', 23, true);
SELECT pg_catalog.setval('corral_data.permits_seq_seq', 1, false);
SELECT pg_catalog.setval('corral_data.runs_seq_seq', 15, true);
SELECT pg_catalog.setval('public.entry_id_seq', 9, true);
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
