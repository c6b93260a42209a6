BEGIN TRANSACTION;
CREATE TABLE account (
	id INTEGER NOT NULL, 
	balance INTEGER NOT NULL, 
	done BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "account" VALUES(1,5,0);
INSERT INTO "account" VALUES(2,0,0);
INSERT INTO "account" VALUES(3,0,0);
CREATE TABLE corral_authors (
	run_id TEXT NOT NULL, 
	terms TEXT NOT NULL, 
	previewed TEXT, 
	stage TEXT, 
	login TEXT, 
	role TEXT, 
	PRIMARY KEY (run_id)
);
CREATE TABLE corral_compensations (
	run_id TEXT NOT NULL, 
	iteration BIGINT NOT NULL, 
	action TEXT NOT NULL, 
	args TEXT NOT NULL, 
	done_at DATETIME, 
	error TEXT, 
	PRIMARY KEY (run_id, iteration)
);
CREATE TABLE corral_events (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	target TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	who TEXT NOT NULL, 
	via TEXT NOT NULL, 
	action TEXT NOT NULL, 
	detail TEXT NOT NULL
, tenant TEXT);
INSERT INTO "corral_events" VALUES(1,'24f54ff00af1736ea267','2027-01-02 07:47:45.829027','ana','dashboard','started','','acme');
INSERT INTO "corral_events" VALUES(2,'17c56dd5290fd44e50a5','2027-01-02 07:47:45.837743','ana','dashboard','requested','','acme');
CREATE TABLE "corral_failures" (
	run_id TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	due DATETIME, 
	attempt BIGINT DEFAULT '0' NOT NULL, 
	line BIGINT, 
	item TEXT NOT NULL, 
	error TEXT NOT NULL, 
	traceback TEXT NOT NULL, 
	PRIMARY KEY (run_id, position)
);
INSERT INTO "corral_failures" VALUES('66faddf4c87de635f6da',1,NULL,1,3,'["2", "many"]','line 3, column ''amount'', value ''many'': not a number','');
CREATE TABLE corral_files (
	run_id TEXT NOT NULL, 
	part BIGINT NOT NULL, 
	digest TEXT, 
	content BLOB NOT NULL, 
	PRIMARY KEY (run_id, part)
);
INSERT INTO "corral_files" VALUES('66faddf4c87de635f6da',0,'b5bb6a7c38982c8c5c1b70deeb1f426c5bc100588366bc21a6c77389a9713383',X'7B226E616D65223A2022637265646974732E637376222C2022646967657374223A202262356262366137633338393832633863356331623730646565623166343236633562633130303538383336366263323161366337373338396139373133333833222C20226F7074696F6E73223A207B7D2C20227368617065223A207B22666F726D223A20226669656C6473222C2022636F6C756D6E73223A205B7B226E616D6573223A205B226163636F756E74225D2C20226B696E64223A2022696E7465676572222C20227265717569726564223A20747275652C20226E756C6C61626C65223A2066616C73657D2C207B226E616D6573223A205B22616D6F756E74225D2C20226B696E64223A2022696E7465676572222C20227265717569726564223A20747275652C20226E756C6C61626C65223A2066616C73657D5D2C20226578747261223A202269676E6F7265222C202265787472615F6B696E64223A202274657874222C2022756E7479706564223A2066616C73657D2C202266697273745F6C696E65223A20322C20226D656E6473223A206E756C6C7D');
INSERT INTO "corral_files" VALUES('66faddf4c87de635f6da',1,NULL,X'78014B4C4ECE2FCD2BD149CC05515C863AA65C463AB98979955C007CD30871');
CREATE TABLE corral_holds (
	target TEXT NOT NULL, 
	reason TEXT NOT NULL, detail TEXT, 
	PRIMARY KEY (target, reason)
);
INSERT INTO "corral_holds" VALUES('line search/tenant=acme/a~1ba3c523e770f3313cc91ab1','paused',NULL);
CREATE TABLE corral_identities (
	identity TEXT NOT NULL, 
	place TEXT NOT NULL, 
	PRIMARY KEY (identity)
);
INSERT INTO "corral_identities" VALUES('18679a74dbba','1a7273476d6cb81385c7d733');
CREATE TABLE corral_journal (
	run_id TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (run_id, position)
);
CREATE TABLE corral_lanes (
	run_id TEXT NOT NULL, 
	lane BIGINT NOT NULL, 
	next BIGINT DEFAULT '0' NOT NULL, 
	"end" BIGINT DEFAULT '0' NOT NULL, 
	done BIGINT DEFAULT '0' NOT NULL, 
	failed BIGINT DEFAULT '0' NOT NULL, 
	skipped BIGINT DEFAULT '0' NOT NULL, 
	ended_at DATETIME, 
	owner TEXT, 
	epoch BIGINT DEFAULT '0' NOT NULL, 
	crashes BIGINT DEFAULT '0' NOT NULL, 
	attempt BIGINT DEFAULT '0' NOT NULL, 
	calls BIGINT DEFAULT '0' NOT NULL, 
	transactions BIGINT DEFAULT '0' NOT NULL, 
	seconds DOUBLE DEFAULT '0' NOT NULL, 
	changes TEXT, sharing TEXT, gaps TEXT, exactness TEXT, way TEXT, 
	PRIMARY KEY (run_id, lane)
);
INSERT INTO "corral_lanes" VALUES('66faddf4c87de635f6da',0,2,2,0,1,0,NULL,NULL,3801056613,0,0,0,0,0.0,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('66faddf4c87de635f6da',1,1,1,1,0,0,NULL,NULL,2163547566,0,0,1,1,7.83561000207555480301e-03,NULL,NULL,NULL,NULL,'[3, "a handler that sends SQL or looks objects up", null, 0]');
INSERT INTO "corral_lanes" VALUES('24f54ff00af1736ea267',0,3,3,3,0,0,NULL,NULL,3375667938,0,0,3,1,1.5541569999186322093e-02,'{"account": {"inserted": 0, "changed": 3, "deleted": 0, "sample": [{"change": "changed", "key": [1], "before": {"done": false}, "after": {"done": true}}, {"change": "changed", "key": [2], "before": {"done": false}, "after": {"done": true}}, {"change": "changed", "key": [3], "before": {"done": false}, "after": {"done": true}}], "unlisted": 0}}',NULL,NULL,'exact','[1, "", null, 0]');
CREATE TABLE corral_left_rows (
	run_id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	PRIMARY KEY (run_id, digest, position)
);
CREATE TABLE corral_limits (
	name TEXT NOT NULL, 
	last_at DATETIME, turns TEXT, 
	PRIMARY KEY (name)
);
CREATE TABLE corral_messages (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	sent_at DATETIME NOT NULL, 
	refused TEXT, 
	value TEXT NOT NULL
);
CREATE TABLE corral_meta (
	app_id TEXT NOT NULL, 
	PRIMARY KEY (app_id)
);
INSERT INTO "corral_meta" VALUES('1458dafb5f057b5b026f3cfdb72e1aaf');
CREATE TABLE corral_old_values (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run_id TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	remaining INTEGER NOT NULL, 
	undone TEXT DEFAULT '0' NOT NULL, 
	shapes TEXT NOT NULL, 
	content BLOB NOT NULL
, bytes BIGINT DEFAULT '0' NOT NULL, added TEXT, role TEXT);
INSERT INTO "corral_old_values" VALUES(1,'66faddf4c87de635f6da',1,1,'0','[["main.\"account\"", "id", "balance"]]',X'78017590310F82301085777F05B9B931AD48A2ECC4B83818B7D2A140D526E54AA08418C27FF72092E8E076DFDDBB77792747D065E97B0C90468245A0EB0F2493DAC811822E9C81146A6D719BAFE21C8041E95D5F6307A9045B1117DA692C0D2806DE55D4964231C915319A61E564663FA069E74D4E105E8D595CCE975B76CAAE64B55634BD5B7C98B6692D06128DDF572B8FCBB5D60FCB4890E15EF0034FF88E1F6937FE6D4C0C9CEE28694CD5F0F4FF82A1AEE7C8EB63486BABF084544CEA0DE8445CFF',304,NULL,NULL);
INSERT INTO "corral_old_values" VALUES(2,'24f54ff00af1736ea267',0,0,'0','[["main.\"account\"", "id", "done"]]',X'7801758E310BC2301046777FC6CD8718DDB2290411A405714B33C424D0407A29981244FCEF5EC4C145BEE91EDCE369B3D24F28F6960248986CA4F500D6B9BC501900105C4ECB4477901AA2E7DB670A601072F2CCB4C02DEE0CEA0DF20C730AF5970BE4355E1E73F8584EDD551DD5855587BE3FAB7DD76C75CCFF02C84E2DEDDBC46F35FA3282142FF306D4CD3850',189,NULL,NULL);
CREATE TABLE corral_outbox (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	workflow TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	run_id TEXT, 
	at DATETIME NOT NULL, 
	due DATETIME NOT NULL, 
	leased_until DATETIME, 
	overflow TEXT
, share TEXT DEFAULT '' NOT NULL, tenant TEXT DEFAULT '' NOT NULL);
INSERT INTO "corral_outbox" VALUES(2,'greet/tenant=acme/41e4cea13d6eb916ae48','action','start',NULL,'2027-01-02 07:47:45.514761','2036-12-30 07:47:45.513755',NULL,NULL,'greet/high','acme');
CREATE TABLE corral_pages (
	run_id TEXT NOT NULL, 
	first BIGINT NOT NULL, 
	size INTEGER NOT NULL, 
	content TEXT NOT NULL, role TEXT, 
	PRIMARY KEY (run_id, first)
);
INSERT INTO "corral_pages" VALUES('66faddf4c87de635f6da',0,2,'{"items":[{"account":1,"amount":5},["2","many"]],"key_types":null,"lines":[2,3],"errors":{"1":"line 3, column ''amount'', value ''many'': not a number"},"first":0}',NULL);
INSERT INTO "corral_pages" VALUES('24f54ff00af1736ea267',0,3,'{"items":[1,2,3],"key_types":["int"],"lines":null,"errors":{},"first":0}',NULL);
CREATE TABLE corral_permits (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	task TEXT NOT NULL, 
	state TEXT NOT NULL, 
	worker TEXT, 
	at DATETIME NOT NULL
, level BIGINT DEFAULT '0' NOT NULL, tenant TEXT DEFAULT '' NOT NULL, round BIGINT DEFAULT '0' NOT NULL);
CREATE TABLE corral_progress (
	run_id TEXT NOT NULL, 
	epoch BIGINT DEFAULT '0' NOT NULL, 
	call BIGINT DEFAULT '0' NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (run_id)
);
CREATE TABLE corral_rebuilds (
	workflow TEXT NOT NULL, 
	times BIGINT DEFAULT '0' NOT NULL, 
	progress TEXT NOT NULL, 
	PRIMARY KEY (workflow)
);
CREATE TABLE corral_results (
	run_id TEXT NOT NULL, 
	first BIGINT NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (run_id, first)
);
CREATE TABLE corral_row_index (
	run_id TEXT NOT NULL, 
	digest BIGINT NOT NULL, 
	seq BIGINT NOT NULL, 
	table_id TEXT NOT NULL, 
	digests BLOB NOT NULL, 
	PRIMARY KEY (run_id, digest, seq, table_id)
);
INSERT INTO "corral_row_index" VALUES('66faddf4c87de635f6da',2212294583,1,'main."account"',X'B7EFDC83');
INSERT INTO "corral_row_index" VALUES('24f54ff00af1736ea267',2212294583,2,'main."account"',X'B7EFDC83');
INSERT INTO "corral_row_index" VALUES('24f54ff00af1736ea267',450215437,2,'main."account"',X'0DBED51A');
INSERT INTO "corral_row_index" VALUES('24f54ff00af1736ea267',1842515611,2,'main."account"',X'9B8ED26D');
CREATE TABLE corral_runs (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	task TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	status TEXT NOT NULL, 
	workflow TEXT NOT NULL, 
	stage TEXT, 
	joins_at DATETIME, 
	queue TEXT, 
	"key" TEXT, 
	key_digest TEXT, 
	dedupe TEXT, 
	parent TEXT, 
	depth BIGINT DEFAULT '0' NOT NULL, 
	created_at DATETIME NOT NULL, 
	scheduled_at DATETIME NOT NULL, 
	step_at DATETIME, 
	started_at DATETIME, 
	finished_at DATETIME, 
	finisher TEXT, 
	wait TEXT, 
	awaits TEXT, 
	endless BOOLEAN, 
	iterations BIGINT DEFAULT '0' NOT NULL, 
	total BIGINT, 
	handed BIGINT DEFAULT '0' NOT NULL, 
	next_at DATETIME, 
	owner TEXT, 
	epoch BIGINT DEFAULT '0' NOT NULL, 
	crashes BIGINT DEFAULT '0' NOT NULL, 
	attempt BIGINT DEFAULT '0' NOT NULL, 
	calls BIGINT DEFAULT '0' NOT NULL, 
	transactions BIGINT DEFAULT '0' NOT NULL, 
	seconds DOUBLE DEFAULT '0' NOT NULL, 
	options TEXT NOT NULL, 
	args TEXT NOT NULL, 
	step TEXT, 
	result TEXT, 
	error TEXT, 
	traceback TEXT
, context TEXT, trace TEXT, ending TEXT, schedule TEXT, tenant TEXT, priority BIGINT DEFAULT '0' NOT NULL, expires_at DATETIME, debounce_until DATETIME, served_by TEXT);
INSERT INTO "corral_runs" VALUES(1,'a69594944c355cb263b2','greet','action','complete','greet/tenant=acme/a69594944c355cb263b2',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:45.210369','2027-01-02 07:47:45.210369',NULL,'2027-01-02 07:47:45.477899','2027-01-02 07:47:45.490962',NULL,NULL,NULL,NULL,1,NULL,0,NULL,NULL,2455317624,0,0,1,1,1.53981000039493665099e-03,'{}','{"text":"hello"}',NULL,NULL,NULL,NULL,'{"tenant": "acme"}',NULL,NULL,NULL,'acme',1,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(2,'41e4cea13d6eb916ae48','greet','action','pending','greet/tenant=acme/41e4cea13d6eb916ae48','later','2036-12-30 07:47:45.513755',NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:45.513755','2036-12-30 07:47:45.513755',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{}','{"text":"later"}',NULL,NULL,NULL,NULL,'{"tenant": "acme"}',NULL,NULL,NULL,'acme',1,'2046-12-28 07:47:45.513755',NULL,NULL);
INSERT INTO "corral_runs" VALUES(3,'488beecfc4596378ee9d','reindex','job','pending','search/tenant=acme/a~1ba3c523e770f3313cc91ab1','ready',NULL,'search','a','1ba3c523e770f3313cc91ab1',NULL,NULL,0,'2027-01-02 07:47:45.518195','2027-01-02 07:47:45.518195',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{"on_failure": "continue", "newest_first": false, "debounce": 0.1, "debounce_at_most": 1.0}','{"key":"a","number":1}',NULL,NULL,NULL,NULL,'{"tenant": "acme"}',NULL,NULL,NULL,'acme',0,NULL,'2027-01-02 07:47:46.518195',NULL);
INSERT INTO "corral_runs" VALUES(4,'b76c87b40b1a3416eb15','reindex','job','pending','search/tenant=acme/a~1ba3c523e770f3313cc91ab1','ready',NULL,'search','a','1ba3c523e770f3313cc91ab1',NULL,NULL,0,'2027-01-02 07:47:45.518195','2027-01-02 07:47:45.518195',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{"on_failure": "continue", "newest_first": false, "debounce": 0.1, "debounce_at_most": 1.0}','{"key":"a","number":2}',NULL,NULL,NULL,NULL,'{"tenant": "acme"}',NULL,NULL,NULL,'acme',0,NULL,'2027-01-02 07:47:46.518195',NULL);
INSERT INTO "corral_runs" VALUES(5,'66faddf4c87de635f6da','credit','bulk','failed','credit/tenant=acme/66faddf4c87de635f6da',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:45.520888','2027-01-02 07:47:45.520888',NULL,'2027-01-02 07:47:45.737163','2027-01-02 07:47:45.819033',NULL,NULL,NULL,NULL,0,2,2,NULL,NULL,3946983085,0,0,0,0,0.0,'{"undoable": true, "list": "41a2624adc71a534d5582ca6"}','{}',NULL,NULL,'1 of 2 items failed',NULL,'{"tenant": "acme"}',NULL,NULL,NULL,'acme',0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(6,'24f54ff00af1736ea267','close','bulk','complete','close/tenant=acme/24f54ff00af1736ea267',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:45.826405','2027-01-02 07:47:45.826405',NULL,'2027-01-02 07:47:45.898060','2027-01-02 07:47:46.203512',NULL,NULL,NULL,NULL,0,3,3,NULL,NULL,4281873741,0,0,0,0,0.0,'{"dry_run": true, "approval": true, "code": "33b911a277a52c9bed4aa4e6"}','{}',NULL,NULL,NULL,NULL,'{"tenant": "acme"}',NULL,NULL,NULL,'acme',0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(7,'17c56dd5290fd44e50a5','close','bulk','pending','close/tenant=acme/17c56dd5290fd44e50a5',NULL,NULL,NULL,NULL,NULL,NULL,'24f54ff00af1736ea267',0,'2027-01-02 07:47:45.831235','2027-01-02 07:47:45.831235',NULL,NULL,NULL,NULL,'{"kind":"approval","subject":"ana","detail":"","task":"","since":"2027-01-02T07:47:45.831235Z","tried":[]}',NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{"request": {"by": "ana", "verdict": null, "decided_by": null, "decided_at": null, "comment": ""}, "preview": "24f54ff00af1736ea267", "approval": true, "code": "33b911a277a52c9bed4aa4e6"}','{}',NULL,NULL,NULL,NULL,'{"tenant": "acme"}',NULL,NULL,NULL,'acme',0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(8,'7552276a693f5e319de9','reindex','job','complete','search/tenant=bolt/a~1ba3c523e770f3313cc91ab1',NULL,NULL,'search','a','1ba3c523e770f3313cc91ab1',NULL,NULL,0,'2027-01-02 07:47:45.840465','2027-01-02 07:47:45.840465',NULL,'2027-01-02 07:47:45.959335','2027-01-02 07:47:45.961481',NULL,NULL,NULL,NULL,1,NULL,0,NULL,NULL,2990473508,0,0,1,1,8.29509997856803238392e-04,'{"on_failure": "continue", "newest_first": false, "debounce": 0.1, "debounce_at_most": 1.0}','{"key":"a","number":3}',NULL,NULL,NULL,NULL,'{"tenant": "bolt"}',NULL,NULL,NULL,'bolt',0,NULL,NULL,NULL);
CREATE TABLE corral_schedules (
	name TEXT NOT NULL, 
	definition TEXT NOT NULL, 
	versions TEXT NOT NULL, 
	beside TEXT NOT NULL, 
	changed_at DATETIME NOT NULL, 
	declared_at DATETIME NOT NULL, 
	removed_at DATETIME, 
	cursor DATETIME NOT NULL, 
	chain TEXT, 
	PRIMARY KEY (name)
);
CREATE TABLE corral_skipped_ticks (
	schedule TEXT NOT NULL, 
	first DATETIME NOT NULL, 
	last DATETIME NOT NULL, 
	ticks BIGINT DEFAULT '0' NOT NULL, 
	reason TEXT NOT NULL, 
	detail TEXT NOT NULL, 
	PRIMARY KEY (schedule, first)
);
CREATE TABLE corral_started (
	run_id TEXT NOT NULL, 
	child TEXT NOT NULL, 
	owned BOOLEAN NOT NULL, 
	retry BOOLEAN NOT NULL, 
	PRIMARY KEY (run_id, child)
);
CREATE TABLE corral_tallies (
	minute BIGINT NOT NULL, 
	task TEXT NOT NULL, 
	done BIGINT DEFAULT '0' NOT NULL, 
	failed BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (minute, task)
);
INSERT INTO "corral_tallies" VALUES(29981267,'credit',1,1);
INSERT INTO "corral_tallies" VALUES(29981267,'greet',1,0);
INSERT INTO "corral_tallies" VALUES(29981267,'reindex',1,0);
CREATE TABLE corral_tenant_tallies (
	tenant TEXT NOT NULL, 
	minute BIGINT NOT NULL, 
	task TEXT NOT NULL, 
	done BIGINT DEFAULT '0' NOT NULL, 
	failed BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (tenant, minute, task)
);
INSERT INTO "corral_tenant_tallies" VALUES('acme',29981267,'credit',1,1);
INSERT INTO "corral_tenant_tallies" VALUES('acme',29981267,'greet',1,0);
INSERT INTO "corral_tenant_tallies" VALUES('bolt',29981267,'reindex',1,0);
CREATE TABLE corral_uploads (
	id TEXT NOT NULL, 
	part BIGINT NOT NULL, 
	person TEXT, 
	tenant TEXT, 
	task TEXT, 
	name TEXT, 
	at DATETIME, 
	size BIGINT, 
	content BLOB, 
	PRIMARY KEY (id, part)
);
CREATE TABLE corral_version (
	version_num VARCHAR(32) NOT NULL, oldest INTEGER, is_finished BOOLEAN, 
	PRIMARY KEY (version_num)
);
INSERT INTO "corral_version" VALUES('3',3,1);
CREATE TABLE corral_workers (
	id TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	tasks TEXT NOT NULL, 
	ui TEXT, name TEXT, started_at DATETIME, slots INTEGER, retrying TEXT, login TEXT, role TEXT, calls TEXT, groups TEXT, keep DOUBLE, 
	PRIMARY KEY (id)
);
CREATE TABLE entry (
	id INTEGER NOT NULL, 
	text VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	code VARCHAR, 
	PRIMARY KEY (id), 
	UNIQUE (code)
);
INSERT INTO "entry" VALUES(1,'hello for acme',0,NULL);
INSERT INTO "entry" VALUES(2,'a 3 for bolt',0,NULL);
CREATE INDEX corral_runs_live ON corral_runs (workflow, stage, joins_at, seq) WHERE stage IS NOT NULL;
CREATE UNIQUE INDEX corral_runs_dedupe ON corral_runs (dedupe);
CREATE INDEX corral_runs_parent ON corral_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX corral_runs_status ON corral_runs (status, seq);
CREATE UNIQUE INDEX corral_runs_id ON corral_runs (id);
CREATE INDEX corral_runs_key ON corral_runs (key_digest, seq) WHERE key_digest IS NOT NULL;
CREATE UNIQUE INDEX corral_runs_one_head ON corral_runs (workflow) WHERE stage = 'head';
CREATE INDEX corral_messages_run ON corral_messages (run_id, name, seq);
CREATE INDEX corral_runs_schedule ON corral_runs (schedule, seq) WHERE schedule IS NOT NULL;
CREATE INDEX corral_runs_task ON corral_runs (task, seq) WHERE queue IS NULL;
CREATE INDEX corral_runs_later ON corral_runs (joins_at) WHERE stage = 'later';
CREATE INDEX corral_runs_waiting ON corral_runs (seq) WHERE wait IS NOT NULL;
CREATE INDEX corral_failures_waiting ON corral_failures (run_id, due, position) WHERE due IS NOT NULL;
CREATE INDEX corral_outbox_timers ON corral_outbox (due, seq) WHERE reason = 'timer' AND overflow IS NULL;
CREATE INDEX corral_outbox_due ON corral_outbox (due, seq) WHERE reason <> 'timer' AND overflow IS NULL;
CREATE INDEX corral_outbox_run ON corral_outbox (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX corral_started_child ON corral_started (child);
CREATE INDEX corral_events_target ON corral_events (target, seq);
CREATE INDEX corral_old_values_run ON corral_old_values (run_id, seq);
CREATE INDEX corral_permits_run ON corral_permits (run_id);
CREATE INDEX corral_files_digest ON corral_files (digest) WHERE digest IS NOT NULL;
CREATE INDEX corral_runs_tenant ON corral_runs (tenant, seq) WHERE context IS NOT NULL;
CREATE INDEX corral_runs_expiring ON corral_runs (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX corral_runs_served ON corral_runs (served_by) WHERE served_by IS NOT NULL;
CREATE INDEX corral_runs_finished ON corral_runs (finished_at, seq) WHERE finished_at IS NOT NULL;
CREATE INDEX corral_events_tenant ON corral_events (tenant, seq) WHERE tenant IS NOT NULL;
CREATE INDEX corral_outbox_overflow ON corral_outbox (overflow, tenant, seq) WHERE overflow IS NOT NULL;
CREATE INDEX corral_outbox_due_turns ON corral_outbox (share, tenant, due, seq) WHERE reason <> 'timer' AND overflow IS NULL;
CREATE INDEX corral_outbox_timer_turns ON corral_outbox (share, tenant, due, seq) WHERE reason = 'timer' AND overflow IS NULL;
CREATE INDEX corral_permits_line ON corral_permits (state, name, level, task, round, seq);
CREATE INDEX corral_permits_rounds ON corral_permits (tenant, task, level, name, round);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('corral_runs',8);
INSERT INTO "sqlite_sequence" VALUES('corral_outbox',6);
INSERT INTO "sqlite_sequence" VALUES('corral_old_values',2);
INSERT INTO "sqlite_sequence" VALUES('corral_events',2);
COMMIT;
