BEGIN TRANSACTION;
CREATE TABLE account (
	id INTEGER NOT NULL, 
	balance INTEGER NOT NULL, 
	done BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "account" VALUES(1,5,1);
INSERT INTO "account" VALUES(2,0,1);
INSERT INTO "account" VALUES(3,0,1);
INSERT INTO "account" VALUES(4,5,1);
INSERT INTO "account" VALUES(5,5,1);
INSERT INTO "account" VALUES(6,5,1);
CREATE TABLE corral_compensations (
	run_id TEXT NOT NULL, 
	iteration BIGINT NOT NULL, 
	action TEXT NOT NULL, 
	args TEXT NOT NULL, 
	done_at DATETIME, 
	error TEXT, 
	PRIMARY KEY (run_id, iteration)
);
INSERT INTO "corral_compensations" VALUES('a9544fe1a4a808dd3d7f',2,'note','{"text":"unbooked"}',NULL,NULL);
CREATE TABLE corral_events (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	target TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	who TEXT NOT NULL, 
	via TEXT NOT NULL, 
	action TEXT NOT NULL, 
	detail TEXT NOT NULL
);
INSERT INTO "corral_events" VALUES(1,'d6b48ae6680747f6b672','2026-12-31 13:18:03.404828','Someone','Temporal','paused','request 1 to execution 0c18440d-3f4a-4a5a-b855-b7c5f52e8188');
INSERT INTO "corral_events" VALUES(2,'d6b48ae6680747f6b672','2026-12-31 13:18:03.587618','Someone','Temporal','cancelled','request 2 to execution 0c18440d-3f4a-4a5a-b855-b7c5f52e8188');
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
INSERT INTO "corral_failures" VALUES('9dd13adaa7912b45338f',1,NULL,1,NULL,'"two"','ValueError: broken','Traceback (most recent call last):
  File "tasks.py", line 42, in spell
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO "corral_failures" VALUES('1f0b6db57da95d18d799',1,NULL,1,NULL,'2','ValueError: broken','Traceback (most recent call last):
  File "tasks.py", line 33, in add
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO "corral_failures" VALUES('1f0b6db57da95d18d799',2,'2036-12-28 13:18:01.475944',1,NULL,'3','Retry','Traceback (most recent call last):
  File "tasks.py", line 35, in add
    raise Retry(after=DECADE)
corral.model.context.Retry
');
CREATE TABLE corral_holds (
	target TEXT NOT NULL, 
	reason TEXT NOT NULL, detail TEXT, 
	PRIMARY KEY (target, reason)
);
INSERT INTO "corral_holds" VALUES('schedule yearly','paused',NULL);
INSERT INTO "corral_holds" VALUES('9dd13adaa7912b45338f','failing',NULL);
INSERT INTO "corral_holds" VALUES('1f0b6db57da95d18d799','paused',NULL);
INSERT INTO "corral_holds" VALUES('d6b48ae6680747f6b672','paused',NULL);
CREATE TABLE corral_identities (
	identity TEXT NOT NULL, 
	place TEXT NOT NULL, 
	PRIMARY KEY (identity)
);
INSERT INTO "corral_identities" VALUES('ff3430cbefbf','1a4db5a8c7cac28afa3e3fc3');
CREATE TABLE corral_journal (
	run_id TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (run_id, position)
);
INSERT INTO "corral_journal" VALUES('a9544fe1a4a808dd3d7f',0,'{"point":"commit","actions":[["note",1],["start note",1],["compensation note",1]],"patches":[],"at":1798723079.235185,"started":["47d4b302484144554ae6"]}');
INSERT INTO "corral_journal" VALUES('893f9ffcdd3080ec96f4',0,'{"point":"call","actions":[["note",1]],"patches":[],"at":1798723080.920755,"value":"\"ASKED\""}');
INSERT INTO "corral_journal" VALUES('893f9ffcdd3080ec96f4',1,'{"point":"sleep","actions":[],"patches":[],"at":1798723081.669125}');
INSERT INTO "corral_journal" VALUES('893f9ffcdd3080ec96f4',2,'{"point":"end of sleep","actions":[],"patches":[],"at":1798723082.142418}');
INSERT INTO "corral_journal" VALUES('893f9ffcdd3080ec96f4',3,'{"point":"wait_for first","actions":[],"patches":[],"at":1798723082.510643}');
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
	changes TEXT, sharing TEXT, 
	PRIMARY KEY (run_id, lane)
);
INSERT INTO "corral_lanes" VALUES('7485fb41158b43593b32',0,1,1,1,0,0,NULL,NULL,3651621326,0,0,1,1,2.42012600001544342376e-02,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('7485fb41158b43593b32',1,2,2,1,0,0,NULL,NULL,829562712,0,0,1,1,2.05441199996130308136e-02,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('cd774dcf3394a422def8',0,5,5,3,0,0,NULL,NULL,6527069597,0,0,3,3,6.39496499998131184839e-02,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('cd774dcf3394a422def8',1,6,6,3,0,0,NULL,NULL,3774377178,0,0,3,3,3.28320100006749271415e-02,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('1f0b6db57da95d18d799',0,6,6,2,1,0,NULL,NULL,8719580362,0,0,3,2,3.73923699989973101765e-02,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('1f0b6db57da95d18d799',1,5,5,2,0,0,NULL,NULL,7530532311,0,0,3,2,1.38324699992153909989e-02,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('9dd13adaa7912b45338f',0,2,2,1,1,0,NULL,NULL,2026267898,0,0,2,1,1.47432599997046054341e-02,NULL,'together');
CREATE TABLE corral_limits (
	name TEXT NOT NULL, 
	last_at DATETIME, 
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
INSERT INTO "corral_messages" VALUES(1,'893f9ffcdd3080ec96f4','second','2026-12-31 13:17:59.615212',NULL,'"early"');
CREATE TABLE corral_meta (
	app_id TEXT NOT NULL, 
	PRIMARY KEY (app_id)
);
INSERT INTO "corral_meta" VALUES('112dbb5c67bc3e391edd1fd884ea0b3a');
CREATE TABLE corral_old_values (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run_id TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	remaining INTEGER NOT NULL, 
	undone TEXT DEFAULT '0' NOT NULL, 
	shapes TEXT NOT NULL, 
	content BLOB NOT NULL
);
INSERT INTO "corral_old_values" VALUES(1,'7485fb41158b43593b32',1,1,'0','[["main.\"entry\"", "id", "text", "number", "code"]]',X'78012D8CB10AC3301043F77E8666534247FFCAE58624BEC170BE806B2729A5FFDE73E924093D8970816FF4465B5615449425DB7D8658ABAF1908D876EDC59E88849C3C37B99A8BF5B24AFDF549C001BB2644EBAADEC9E9383D38D0B80F34FD9D63496A3EC4511A9BD3A48EEB893FFC05E8FF2BAA');
INSERT INTO "corral_old_values" VALUES(2,'7485fb41158b43593b32',1,1,'0','[["main.\"entry\"", "id", "text", "number", "code"]]',X'78012D8CBD0A03310C83F73E86E6500EBAE5557C1EEE1A0F01C70769723F94BE7B9DD24912FA24C205BED11B6D59551051966CF71962AD5E3310F0DCB4177B211272F2DCE46C2ED6CB2AF5D72701076C9A10ADAB7A2787E3F4E040E33ED0F4778E25A9791747696C0E933AAE27FEF017EA012BAE');
INSERT INTO "corral_old_values" VALUES(3,'cd774dcf3394a422def8',1,1,'0','[["main.\"account\"", "id", "done"]]',X'780135CC310E80201044D1DE634C4D0CB45E65DD02610B125812452D8C77170ACB37F919723CD183E6B72C58507CD279850FA19EDA56C020D47C163DB01052EC8E55056C5073EC1B393664B95BE5FEED86A3ECE992D18CF856D9C787E5973F4CAE2471');
INSERT INTO "corral_old_values" VALUES(4,'cd774dcf3394a422def8',1,1,'0','[["main.\"account\"", "id", "done"]]',X'780135CC3B0E80201084E1DE634C4D0C5A7295750B842D487049F05518EF2E1496DFE4CFD0CC033D38FC9A050E9B4F3A2EF02194538F053008259F9BEE7084149B6351011B941CDB46331BB2DCAC72FF9EBAA3D474496F7A7CABD4FE61F9E50F4D772474');
INSERT INTO "corral_old_values" VALUES(5,'cd774dcf3394a422def8',1,1,'0','[["main.\"account\"", "id", "done"]]',X'780135CC3B0E80201084E1DE634C4D0CC68EABAC5B206C41824B82AFC27877A1B0FC267F86661EE8C1E1D72C70D87CD271810FA19C7A2C804128F9DC748723A4D81C8B0AD8A0E4D8369AD990E56695FBF7D41DA5A64B7AD3E35BA5F60FCB2F7F4E402477');
INSERT INTO "corral_old_values" VALUES(6,'cd774dcf3394a422def8',1,1,'0','[["main.\"account\"", "id", "done"]]',X'780135CC3B0E80201084E1DE634C4D0C26565C65DD02610B125C127C15C6BB0B85E537F93334F3400F0EBF6681C3E6938E0B7C08E5D463010C42C9E7A63B1C21C5E65854C00625C7B6D1CC862C37ABDCBFA7EE28355DD29B1EDF2AB57F587EF9034F09247A');
INSERT INTO "corral_old_values" VALUES(7,'cd774dcf3394a422def8',1,1,'0','[["main.\"account\"", "id", "done"]]',X'780135CC3B0E80201084E1DE634C4D0C16365C65DD02610B125C127C15C6BB0B85E537F93334F3400F0EBF6681C3E6938E0B7C08E5D463010C42C9E7A63B1C21C5E65854C00625C7B6D1CC862C37ABDCBFA7EE28355DD29B1EDF2AB57F587EF9034FD2247D');
INSERT INTO "corral_old_values" VALUES(8,'cd774dcf3394a422def8',1,1,'0','[["main.\"account\"", "id", "done"]]',X'780135CC3B0E80201084E1DE634C4D0C36165C65DD02610B125C127C15C6BB0B85E537F93334F3400F0EBF6681C3E6938E0B7C08E5D463010C42C9E7A63B1C21C5E65854C00625C7B6D1CC862C37ABDCBFA7EE28355DD29B1EDF2AB57F587EF903509B2480');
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
);
INSERT INTO "corral_outbox" VALUES(4,'corral.schedule:yearly:f8dae0a7/447180d2b9e98a7f97be','chain','timer',NULL,'2026-12-31 13:17:57.132663','2028-02-29 00:00:01.000000',NULL,NULL);
INSERT INTO "corral_outbox" VALUES(20,'note/47d4b302484144554ae6','action','timer',NULL,'2026-12-31 13:18:01.073491','2036-12-28 13:18:00.255327',NULL,NULL);
INSERT INTO "corral_outbox" VALUES(21,'note/cc8146503f10ce7b0b71','action','timer',NULL,'2026-12-31 13:18:02.087106','2036-12-28 13:18:00.502110',NULL,NULL);
INSERT INTO "corral_outbox" VALUES(22,'step/b5fabc42c62747bb3200','chain','timer',NULL,'2026-12-31 13:18:02.700852','2036-12-28 13:18:03.642807',NULL,NULL);
INSERT INTO "corral_outbox" VALUES(23,'note/d6b48ae6680747f6b672','action','timer',NULL,'2026-12-31 13:18:02.719353','2036-12-28 13:18:00.515826',NULL,NULL);
CREATE TABLE corral_pages (
	run_id TEXT NOT NULL, 
	first BIGINT NOT NULL, 
	size INTEGER NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (run_id, first)
);
INSERT INTO "corral_pages" VALUES('7485fb41158b43593b32',0,2,'{"items":["x","y"],"key_types":null,"lines":[],"errors":{},"first":0}');
INSERT INTO "corral_pages" VALUES('cd774dcf3394a422def8',0,6,'{"items":[1,2,3,4,5,6],"key_types":null,"lines":null,"errors":{},"first":0,"table":"account (id)"}');
INSERT INTO "corral_pages" VALUES('9dd13adaa7912b45338f',0,3,'{"items":["one","two","three"],"key_types":null,"lines":[],"errors":{},"first":0}');
INSERT INTO "corral_pages" VALUES('1f0b6db57da95d18d799',0,6,'{"items":[1,2,3,4,5,6],"key_types":["int"],"lines":null,"errors":{},"first":0}');
CREATE TABLE corral_permits (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	task TEXT NOT NULL, 
	state TEXT NOT NULL, 
	worker TEXT, 
	at DATETIME NOT NULL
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
INSERT INTO "corral_results" VALUES('7485fb41158b43593b32',0,'{"0": "\"x for acme\""}');
INSERT INTO "corral_results" VALUES('7485fb41158b43593b32',1,'{"1": "\"y for acme\""}');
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
, context TEXT, trace TEXT, ending TEXT, schedule TEXT);
INSERT INTO "corral_runs" VALUES(1,'89788f1b4e15656882b0','note','action','complete','note/89788f1b4e15656882b0',NULL,NULL,NULL,NULL,NULL,'40462d9ad711941adbad43f4',NULL,0,'2026-12-31 13:17:53.429874','2026-12-31 13:17:53.429874',NULL,'2026-12-31 13:17:56.539312','2026-12-31 13:17:56.632486',NULL,NULL,NULL,NULL,1,NULL,0,NULL,NULL,4144167113,0,0,1,1,1.22430499995971331373e-02,'{}','{"text":"done"}',NULL,'"DONE"',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(2,'7485fb41158b43593b32','sign','bulk','complete','sign/7485fb41158b43593b32',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:54.660373','2026-12-31 13:17:54.660373',NULL,'2026-12-31 13:17:56.477865','2026-12-31 13:17:57.452333',NULL,NULL,NULL,NULL,0,2,2,NULL,NULL,3497370441,0,0,0,0,0.0,'{"undoable": true, "keep_results": true, "list": "b2d2f9f9002fea2a4104bb00"}','{}',NULL,NULL,NULL,NULL,'{"tenant": "acme"}',NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(3,'447180d2b9e98a7f97be','corral.schedule:yearly:f8dae0a7','chain','cancelled','corral.schedule:yearly:f8dae0a7/447180d2b9e98a7f97be',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:55.925265','2028-02-29 00:00:00.000000',NULL,NULL,'2026-12-31 13:17:59.472385',NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,1,0,0,0,0,0.0,'{}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(4,'cd774dcf3394a422def8','close_all','bulk','complete','close_all/cd774dcf3394a422def8',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:57.491631','2026-12-31 13:17:57.491631',NULL,'2026-12-31 13:17:57.869146','2026-12-31 13:17:58.470846',NULL,NULL,NULL,NULL,0,6,6,NULL,NULL,2698960949,0,0,0,0,0.0,'{"undoable": true}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(5,'a9544fe1a4a808dd3d7f','book','flow','pending','book/a9544fe1a4a808dd3d7f','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:58.544816','2026-12-31 13:17:59.235185',NULL,'2026-12-31 13:17:58.928021',NULL,NULL,'{"kind":"run","subject":"47d4b302484144554ae6","detail":"note","since":"2026-12-31T13:17:59.443381Z","tried":[]}',NULL,1,1,NULL,0,NULL,NULL,4224052523,0,0,1,1,4.33813000017835292965e-03,'{}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(6,'47d4b302484144554ae6','note','action','pending','note/47d4b302484144554ae6','later','2036-12-28 13:17:59.255327',NULL,NULL,NULL,NULL,'a9544fe1a4a808dd3d7f',1,'2026-12-31 13:17:59.255327','2036-12-28 13:17:59.255327',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{"wakes": ["book/a9544fe1a4a808dd3d7f"]}','{"text":"reminder"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(7,'cc8146503f10ce7b0b71','note','action','pending','note/cc8146503f10ce7b0b71','later','2036-12-28 13:17:59.502110',NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:59.502110','2036-12-28 13:17:59.502110',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{}','{"text":"later"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(8,'d6b48ae6680747f6b672','note','action','cancelled','note/d6b48ae6680747f6b672',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:59.515826','2036-12-28 13:17:59.515826',NULL,NULL,'2026-12-31 13:18:03.587618',NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,1,0,0,0,0,0.0,'{}','{"text":"cancelled"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(9,'1f0b6db57da95d18d799','add','bulk','calculating','add/1f0b6db57da95d18d799','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:59.549417','2026-12-31 13:17:59.549417',NULL,'2026-12-31 13:18:00.155511',NULL,NULL,NULL,NULL,NULL,0,6,6,NULL,NULL,2388100835,0,0,0,0,0.0,'{"on_finish": ["report", "info"]}','{"amount":5}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(10,'9dd13adaa7912b45338f','spell','bulk','failed','spell/9dd13adaa7912b45338f',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:59.557087','2026-12-31 13:17:59.557087',NULL,'2026-12-31 13:18:00.567944','2026-12-31 13:18:02.357379',NULL,NULL,NULL,NULL,0,3,2,NULL,NULL,3429016332,0,0,0,0,0.0,'{"in_order": true, "list": "2ae8d1c73dd62a6c0360fa50"}','{}',NULL,NULL,'1 of 3 items failed, which is past max_failures=0, and left 1 unhandled',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(11,'b5fabc42c62747bb3200','step','chain','pending','step/b5fabc42c62747bb3200','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:59.597844','2036-12-28 13:18:02.642807',NULL,'2026-12-31 13:18:00.455761',NULL,NULL,NULL,NULL,NULL,2,NULL,0,NULL,NULL,3703909387,0,0,2,2,3.01835000000210129656e-02,'{}','{"number":1}','{"task": "step", "args": "{\"number\":3}", "options": {}}',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(12,'893f9ffcdd3080ec96f4','approve','flow','pending','approve/893f9ffcdd3080ec96f4','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2026-12-31 13:17:59.610154','2036-12-28 13:18:02.510643',NULL,'2026-12-31 13:18:00.360139',NULL,NULL,NULL,'{"name": "first", "schema": {"items": {"type": "string"}, "type": "array"}}',0,1,NULL,0,NULL,NULL,11599330734,0,0,1,1,2.57781100008287467062e-02,'{}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(13,'d0f11dbf915397f29ee5','post','job','complete','ledger/a_b~0a94e877dc84b50de8c5b21f',NULL,NULL,'ledger','a/b','0a94e877dc84b50de8c5b21f',NULL,NULL,0,'2026-12-31 13:17:59.636960','2026-12-31 13:17:59.636960',NULL,'2026-12-31 13:18:00.659362','2026-12-31 13:18:00.728831',NULL,NULL,NULL,NULL,1,NULL,0,NULL,NULL,3154825639,0,0,1,1,0.000905859999875247,'{"on_failure": "hold", "newest_first": false}','{"key":"a/b","number":1}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(14,'073f48e50fab2c414bb0','post','job','failed','ledger/a_b~0a94e877dc84b50de8c5b21f','head',NULL,'ledger','a/b','0a94e877dc84b50de8c5b21f',NULL,NULL,0,'2026-12-31 13:18:00.789273','2026-12-31 13:18:00.789273',NULL,'2026-12-31 13:18:01.498557','2026-12-31 13:18:01.786545',NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,4116009931,0,1,1,0,2.11810000109835527837e-04,'{"on_failure": "hold", "newest_first": false}','{"key":"a/b","number":2}',NULL,NULL,'ValueError: broken','Traceback (most recent call last):
  File "tasks.py", line 57, in post
    raise ValueError("broken")
ValueError: broken
',NULL,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(15,'5e3e92d616243da24f45','post','job','pending','ledger/a_b~0a94e877dc84b50de8c5b21f','ready',NULL,'ledger','a/b','0a94e877dc84b50de8c5b21f',NULL,NULL,0,'2026-12-31 13:18:00.980087','2026-12-31 13:18:00.980087',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{"on_failure": "hold", "newest_first": false}','{"key":"a/b","number":3}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "corral_schedules" VALUES('yearly','{"name":"yearly","task":"note","cron":"0 0 29 2 *","every":null,"tz":"UTC","missed":"none","overlap":false,"args":{"text":"leap"},"version":"f8dae0a7"}','["f8dae0a7"]','["note", "report", "add", "spell", "step", "post", "approve", "sign", "close_all", "book"]','2026-12-31 13:17:55.933323','2026-12-31 13:18:02.095170',NULL,'2026-12-31 13:17:55.925265','447180d2b9e98a7f97be');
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
INSERT INTO "corral_started" VALUES('a9544fe1a4a808dd3d7f','47d4b302484144554ae6',1,0);
CREATE TABLE corral_tallies (
	minute BIGINT NOT NULL, 
	task TEXT NOT NULL, 
	done BIGINT DEFAULT '0' NOT NULL, 
	failed BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (minute, task)
);
INSERT INTO "corral_tallies" VALUES(29978717,'close_all',6,0);
INSERT INTO "corral_tallies" VALUES(29978717,'note',1,0);
INSERT INTO "corral_tallies" VALUES(29978717,'sign',2,0);
INSERT INTO "corral_tallies" VALUES(29978718,'add',4,1);
INSERT INTO "corral_tallies" VALUES(29978718,'post',1,1);
INSERT INTO "corral_tallies" VALUES(29978718,'spell',1,1);
INSERT INTO "corral_tallies" VALUES(29978718,'step',2,0);
CREATE TABLE corral_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "corral_version" VALUES('2');
CREATE TABLE corral_workers (
	id TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	tasks TEXT NOT NULL, 
	ui TEXT, name TEXT, started_at DATETIME, slots INTEGER, retrying TEXT, 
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
INSERT INTO "entry" VALUES(1,'done',0,NULL);
INSERT INTO "entry" VALUES(2,'x',0,'x');
INSERT INTO "entry" VALUES(3,'y',0,'y');
INSERT INTO "entry" VALUES(4,'booked',0,NULL);
INSERT INTO "entry" VALUES(5,'step 1',0,NULL);
INSERT INTO "entry" VALUES(6,'job 1',0,NULL);
INSERT INTO "entry" VALUES(7,'asked',0,NULL);
INSERT INTO "entry" VALUES(8,'one',0,NULL);
INSERT INTO "entry" VALUES(9,'step 2',0,NULL);
CREATE INDEX corral_runs_live ON corral_runs (workflow, stage, joins_at, seq) WHERE stage IS NOT NULL;
CREATE INDEX corral_runs_status ON corral_runs (status, seq);
CREATE UNIQUE INDEX corral_runs_one_head ON corral_runs (workflow) WHERE stage = 'head';
CREATE INDEX corral_runs_key ON corral_runs (key_digest, seq) WHERE key_digest IS NOT NULL;
CREATE UNIQUE INDEX corral_runs_dedupe ON corral_runs (dedupe);
CREATE INDEX corral_runs_parent ON corral_runs (parent) WHERE parent IS NOT NULL;
CREATE UNIQUE INDEX corral_runs_id ON corral_runs (id);
CREATE INDEX corral_messages_run ON corral_messages (run_id, name, seq);
CREATE INDEX corral_runs_schedule ON corral_runs (schedule, seq) WHERE schedule IS NOT NULL;
CREATE INDEX corral_runs_task ON corral_runs (task, seq) WHERE queue IS NULL;
CREATE INDEX corral_runs_later ON corral_runs (joins_at) WHERE stage = 'later';
CREATE INDEX corral_runs_waiting ON corral_runs (seq) WHERE wait IS NOT NULL;
CREATE INDEX corral_failures_waiting ON corral_failures (run_id, due, position) WHERE due IS NOT NULL;
CREATE INDEX corral_outbox_due ON corral_outbox (due, seq) WHERE reason <> 'timer' AND overflow IS NULL;
CREATE INDEX corral_outbox_run ON corral_outbox (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX corral_outbox_overflow ON corral_outbox (overflow, seq) WHERE overflow IS NOT NULL;
CREATE INDEX corral_outbox_timers ON corral_outbox (due, seq) WHERE reason = 'timer' AND overflow IS NULL;
CREATE INDEX corral_started_child ON corral_started (child);
CREATE INDEX corral_events_target ON corral_events (target, seq);
CREATE INDEX corral_old_values_run ON corral_old_values (run_id, seq);
CREATE INDEX corral_permits_line ON corral_permits (name, state, task, seq);
CREATE INDEX corral_permits_run ON corral_permits (run_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('corral_runs',15);
INSERT INTO "sqlite_sequence" VALUES('corral_outbox',24);
INSERT INTO "sqlite_sequence" VALUES('corral_old_values',8);
INSERT INTO "sqlite_sequence" VALUES('corral_messages',1);
INSERT INTO "sqlite_sequence" VALUES('corral_events',2);
COMMIT;
