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
INSERT INTO "account" VALUES(4,5,0);
INSERT INTO "account" VALUES(5,5,0);
INSERT INTO "account" VALUES(6,5,0);
CREATE TABLE corral_holds (
	target TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (target, reason)
);
INSERT INTO "corral_holds" VALUES('0136eda12a9d6e083b11','failing');
INSERT INTO "corral_holds" VALUES('34287e69595115fb96e8','paused');
INSERT INTO "corral_holds" VALUES('2ae2769ba80be35c04d8','paused');
CREATE TABLE corral_journal (
	run_id TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (run_id, position)
);
INSERT INTO "corral_journal" VALUES('08d5848f22513d3ad39a',0,'{"point":"call","actions":[["note",1]],"patches":[],"at":1798696983.195304,"value":"\"ASKED\"","failed":null,"error":null}');
INSERT INTO "corral_journal" VALUES('08d5848f22513d3ad39a',1,'{"point":"sleep","actions":[],"patches":[],"at":1798696983.264502,"value":null,"failed":null,"error":null}');
INSERT INTO "corral_journal" VALUES('08d5848f22513d3ad39a',2,'{"point":"end of sleep","actions":[],"patches":[],"at":1798696983.44224,"value":null,"failed":null,"error":null}');
INSERT INTO "corral_journal" VALUES('08d5848f22513d3ad39a',3,'{"point":"wait_for first","actions":[],"patches":[],"at":1798696983.545191,"value":null,"failed":null,"error":null}');
CREATE TABLE corral_lanes (
	run_id TEXT NOT NULL, 
	lane BIGINT NOT NULL, 
	next BIGINT DEFAULT '0' NOT NULL, 
	"end" BIGINT DEFAULT '0' NOT NULL, 
	done BIGINT DEFAULT '0' NOT NULL, 
	failed BIGINT DEFAULT '0' NOT NULL, 
	skipped BIGINT DEFAULT '0' NOT NULL, 
	ended_at DATETIME, 
	careful BOOLEAN, 
	owner TEXT, 
	epoch BIGINT DEFAULT '0' NOT NULL, 
	crashes BIGINT DEFAULT '0' NOT NULL, 
	attempt BIGINT DEFAULT '0' NOT NULL, 
	calls BIGINT DEFAULT '0' NOT NULL, 
	transactions BIGINT DEFAULT '0' NOT NULL, 
	seconds DOUBLE DEFAULT '0' NOT NULL, 
	changes TEXT, 
	PRIMARY KEY (run_id, lane)
);
INSERT INTO "corral_lanes" VALUES('0136eda12a9d6e083b11',0,2,3,1,1,0,NULL,0,NULL,3693443697,0,0,2,1,1.00190000011934898794e-04,NULL);
INSERT INTO "corral_lanes" VALUES('34287e69595115fb96e8',0,6,6,2,1,0,NULL,NULL,NULL,1654877792,0,0,3,2,5.61099996048142202199e-05,NULL);
INSERT INTO "corral_lanes" VALUES('34287e69595115fb96e8',1,5,5,2,0,0,NULL,NULL,NULL,7831496966,0,0,3,2,9.06100003703613765538e-05,NULL);
CREATE TABLE corral_messages (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	sent_at DATETIME NOT NULL, 
	refused TEXT, 
	value TEXT NOT NULL
);
INSERT INTO "corral_messages" VALUES(1,'08d5848f22513d3ad39a','second','2026-12-31 06:03:02.762054',NULL,'"early"');
CREATE TABLE corral_meta (
	app_id TEXT NOT NULL, 
	PRIMARY KEY (app_id)
);
INSERT INTO "corral_meta" VALUES('1b7a11c1f073fe1ba4ff7af294e0b674');
CREATE TABLE corral_pages (
	run_id TEXT NOT NULL, 
	first BIGINT NOT NULL, 
	size INTEGER NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (run_id, first)
);
INSERT INTO "corral_pages" VALUES('0136eda12a9d6e083b11',0,3,'{"items":["one","two","three"],"key_types":null,"lines":[],"errors":{},"first":0}');
INSERT INTO "corral_pages" VALUES('34287e69595115fb96e8',0,6,'{"items":[1,2,3,4,5,6],"key_types":["int"],"lines":null,"errors":{},"first":0}');
CREATE TABLE corral_rebuilds (
	line TEXT NOT NULL, 
	times BIGINT DEFAULT '0' NOT NULL, 
	progress TEXT NOT NULL, 
	PRIMARY KEY (line)
);
CREATE TABLE corral_runs (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	task TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	status TEXT NOT NULL, 
	line TEXT NOT NULL, 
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
	waiting_for TEXT, 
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
);
INSERT INTO "corral_runs" VALUES(1,'70d179d4f9423fea7963','note','action','complete','note/70d179d4f9423fea7963',NULL,NULL,NULL,NULL,NULL,'40462d9ad711941adbad43f4',NULL,0,'2026-12-31 06:03:02.655431','2026-12-31 06:03:02.655431',NULL,'2026-12-31 06:03:03.083725','2026-12-31 06:03:03.167465',NULL,NULL,NULL,NULL,1,NULL,0,NULL,NULL,2134142768,0,0,1,1,1.5394999991258373484e-04,'{}','{"text":"done"}',NULL,'"DONE"',NULL,NULL);
INSERT INTO "corral_runs" VALUES(2,'754714de3a10a886e99b','note','action','pending','note/754714de3a10a886e99b','later','2036-12-28 06:03:02.754256',NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 06:03:02.754256','2036-12-28 06:03:02.754256',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{}','{"text":"later"}',NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(3,'2ae2769ba80be35c04d8','note','action','cancelled','note/2ae2769ba80be35c04d8',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 06:03:02.755704','2036-12-28 06:03:02.755704',NULL,NULL,'2026-12-31 06:03:04.739024',NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,1,0,0,0,0,0.0,'{}','{"text":"cancelled"}',NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(4,'34287e69595115fb96e8','add','bulk','calculating','add/34287e69595115fb96e8','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 06:03:02.756760','2026-12-31 06:03:02.756760',NULL,'2026-12-31 06:03:03.073889',NULL,NULL,NULL,NULL,NULL,0,6,6,NULL,NULL,2615384900,0,0,0,0,0.0,'{"on_finish": ["report", "info"]}','{"amount":5}',NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(5,'0136eda12a9d6e083b11','spell','bulk','failed','spell/0136eda12a9d6e083b11',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 06:03:02.757823','2026-12-31 06:03:02.757823',NULL,'2026-12-31 06:03:03.041643','2026-12-31 06:03:03.293543',NULL,NULL,NULL,NULL,0,3,3,NULL,NULL,2781662359,0,0,0,0,0.0,'{"in_order": true, "list": "2ae8d1c73dd62a6c0360fa50"}','{}',NULL,NULL,'1 of 3 items failed, which is past max_failures=0, and left 1 unhandled',NULL);
INSERT INTO "corral_runs" VALUES(6,'7b7449aed32cc060e9e7','step','chain','pending','step/7b7449aed32cc060e9e7','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 06:03:02.760485','2036-12-28 06:03:04.694288',NULL,'2026-12-31 06:03:03.079375',NULL,NULL,NULL,NULL,NULL,2,NULL,0,NULL,NULL,3394817874,0,0,2,2,6.78699999298260081559e-04,'{}','{"number":1}','{"task": "step", "args": "{\"number\":3}", "options": {}}',NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(7,'08d5848f22513d3ad39a','approve','flow','pending','approve/08d5848f22513d3ad39a','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 06:03:02.761150','2036-12-28 06:03:03.545191',NULL,'2026-12-31 06:03:03.131607',NULL,NULL,'the message first','{"name": "first", "schema": {"items": {"type": "string"}, "type": "array"}}',0,1,NULL,0,NULL,NULL,4096631079,0,0,1,1,1.52329999764333479106e-04,'{}','{}',NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(8,'545ee13fcd2b57b7819b','post','job','complete','ledger/a_b~0a94e877dc84b50de8c5b21f',NULL,NULL,'ledger','a/b','0a94e877dc84b50de8c5b21f',NULL,NULL,0,'2026-12-31 06:03:03.193653','2026-12-31 06:03:03.193653',NULL,'2026-12-31 06:03:03.345771','2026-12-31 06:03:03.353638',NULL,NULL,NULL,NULL,1,NULL,0,NULL,NULL,796986729,0,0,1,1,1.74310000147670507431e-04,'{"on_failure": "hold", "newest_first": false}','{"key":"a/b","number":1}',NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(9,'2cb95018cc2a514fc416','post','job','failed','ledger/a_b~0a94e877dc84b50de8c5b21f','head',NULL,'ledger','a/b','0a94e877dc84b50de8c5b21f',NULL,NULL,0,'2026-12-31 06:03:03.363385','2026-12-31 06:03:03.363385',NULL,'2026-12-31 06:03:03.461409','2026-12-31 06:03:03.463509',NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,3490173832,0,1,1,0,5.83000019105384126306e-06,'{"on_failure": "hold", "newest_first": false}','{"key":"a/b","number":2}',NULL,NULL,'ValueError: broken','Traceback (most recent call last):
  File "tasks.py", line 55, in post
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO "corral_runs" VALUES(10,'d2713088f82987bac44b','post','job','pending','ledger/a_b~0a94e877dc84b50de8c5b21f','ready',NULL,'ledger','a/b','0a94e877dc84b50de8c5b21f',NULL,NULL,0,'2026-12-31 06:03:03.372880','2026-12-31 06:03:03.372880',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{"on_failure": "hold", "newest_first": false}','{"key":"a/b","number":3}',NULL,NULL,NULL,NULL);
CREATE TABLE corral_setbacks (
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
INSERT INTO "corral_setbacks" VALUES('0136eda12a9d6e083b11',1,NULL,1,NULL,'"two"','ValueError: broken','Traceback (most recent call last):
  File "tasks.py", line 40, in spell
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO "corral_setbacks" VALUES('34287e69595115fb96e8',1,NULL,1,NULL,'2','ValueError: broken','Traceback (most recent call last):
  File "tasks.py", line 31, in add
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO "corral_setbacks" VALUES('34287e69595115fb96e8',2,'2036-12-28 06:03:03.389528',1,NULL,'3','Retry','Traceback (most recent call last):
  File "tasks.py", line 33, in add
    raise Retry(after=DECADE)
corral.context.Retry
');
CREATE TABLE corral_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT corral_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "corral_version" VALUES('1');
CREATE TABLE corral_wakes (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	line TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	run_id TEXT, 
	at DATETIME NOT NULL, 
	leased_until DATETIME
);
CREATE TABLE corral_workers (
	id TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	tasks TEXT NOT NULL, 
	ui TEXT, 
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
INSERT INTO "entry" VALUES(1,'step 1',0,NULL);
INSERT INTO "entry" VALUES(2,'done',0,NULL);
INSERT INTO "entry" VALUES(3,'one',0,NULL);
INSERT INTO "entry" VALUES(4,'asked',0,NULL);
INSERT INTO "entry" VALUES(5,'job 1',0,NULL);
INSERT INTO "entry" VALUES(6,'step 2',0,NULL);
CREATE UNIQUE INDEX corral_runs_dedupe ON corral_runs (dedupe);
CREATE UNIQUE INDEX corral_runs_id ON corral_runs (id);
CREATE INDEX corral_runs_live ON corral_runs (line, stage, joins_at, seq) WHERE stage IS NOT NULL;
CREATE INDEX corral_runs_key ON corral_runs (key_digest, seq) WHERE key_digest IS NOT NULL;
CREATE INDEX corral_runs_status ON corral_runs (status, seq);
CREATE INDEX corral_runs_parent ON corral_runs (parent) WHERE parent IS NOT NULL;
CREATE UNIQUE INDEX corral_runs_one_head ON corral_runs (line) WHERE stage = 'head';
CREATE INDEX corral_wakes_run ON corral_wakes (run_id);
CREATE INDEX corral_setbacks_waiting ON corral_setbacks (run_id, due, position) WHERE due IS NOT NULL;
CREATE INDEX corral_messages_run ON corral_messages (run_id, name, seq);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('corral_runs',10);
INSERT INTO "sqlite_sequence" VALUES('corral_wakes',14);
INSERT INTO "sqlite_sequence" VALUES('corral_messages',1);
COMMIT;
