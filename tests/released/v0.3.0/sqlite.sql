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
INSERT INTO "corral_compensations" VALUES('f9c4db54403ff77d13ef',2,'note','{"text":"unbooked"}',NULL,NULL);
CREATE TABLE corral_events (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	target TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	who TEXT NOT NULL, 
	via TEXT NOT NULL, 
	action TEXT NOT NULL, 
	detail TEXT NOT NULL
, tenant TEXT);
INSERT INTO "corral_events" VALUES(1,'2ae00f4626dcfab7c0f2','2027-01-02 07:47:40.393440','Someone','Temporal','paused','(request 1 to execution 51edf740-2a4b-4bf2-b260-be5d55c620f0)',NULL);
INSERT INTO "corral_events" VALUES(2,'2ae00f4626dcfab7c0f2','2027-01-02 07:47:40.414457','Someone','Temporal','cancelled','(request 2 to execution 51edf740-2a4b-4bf2-b260-be5d55c620f0)',NULL);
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
INSERT INTO "corral_failures" VALUES('5b3db6fcca5bde9d2a16',1,NULL,1,NULL,'"two"','ValueError: broken','Traceback (most recent call last):
  File "tasks.py", line 42, in spell
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO "corral_failures" VALUES('c1ee21345da89faffdc1',1,NULL,1,NULL,'2','ValueError: broken','Traceback (most recent call last):
  File "tasks.py", line 33, in add
    raise ValueError("broken")
ValueError: broken
');
INSERT INTO "corral_failures" VALUES('c1ee21345da89faffdc1',2,'2036-12-30 07:47:37.427378',1,NULL,'3','Retry','Traceback (most recent call last):
  File "tasks.py", line 35, in add
    raise Retry(after=DECADE)
corral.model.context.Retry
');
CREATE TABLE corral_files (
	run_id TEXT NOT NULL, 
	part BIGINT NOT NULL, 
	digest TEXT, 
	content BLOB NOT NULL, 
	PRIMARY KEY (run_id, part)
);
CREATE TABLE corral_holds (
	target TEXT NOT NULL, 
	reason TEXT NOT NULL, detail TEXT, 
	PRIMARY KEY (target, reason)
);
INSERT INTO "corral_holds" VALUES('schedule yearly','paused',NULL);
INSERT INTO "corral_holds" VALUES('5b3db6fcca5bde9d2a16','failing',NULL);
INSERT INTO "corral_holds" VALUES('c1ee21345da89faffdc1','paused',NULL);
INSERT INTO "corral_holds" VALUES('2ae00f4626dcfab7c0f2','paused',NULL);
CREATE TABLE corral_identities (
	identity TEXT NOT NULL, 
	place TEXT NOT NULL, 
	PRIMARY KEY (identity)
);
INSERT INTO "corral_identities" VALUES('0b61dc5a9453','5595fd9f6853d98aa518a2a2');
CREATE TABLE corral_journal (
	run_id TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (run_id, position)
);
INSERT INTO "corral_journal" VALUES('f9c4db54403ff77d13ef',0,'{"point":"commit","actions":[["note",1],["start note",1],["compensation note",1]],"patches":[],"at":1798876056.777702,"started":["bca25bef78d0b143fe19"]}');
INSERT INTO "corral_journal" VALUES('8c47b60ec897c0573d89',0,'{"point":"call","actions":[["note",1]],"patches":[],"at":1798876057.141979,"value":"\"ASKED\""}');
INSERT INTO "corral_journal" VALUES('8c47b60ec897c0573d89',1,'{"point":"sleep","actions":[],"patches":[],"at":1798876057.243684}');
INSERT INTO "corral_journal" VALUES('8c47b60ec897c0573d89',2,'{"point":"end of sleep","actions":[],"patches":[],"at":1798876057.419099}');
INSERT INTO "corral_journal" VALUES('8c47b60ec897c0573d89',3,'{"point":"wait_for first","actions":[],"patches":[],"at":1798876057.529528}');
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
INSERT INTO "corral_lanes" VALUES('ba3e7a3d2b54439c6a37',0,2,2,1,0,0,NULL,NULL,2056101549,0,0,1,1,4.2227699996146839112e-03,NULL,NULL,NULL,NULL,'[5, "a handler that is not `database_only`", 0, 0]');
INSERT INTO "corral_lanes" VALUES('ba3e7a3d2b54439c6a37',1,1,1,1,0,0,NULL,NULL,224940424,0,0,1,1,8.5145499979262240231e-03,NULL,NULL,NULL,NULL,'[5, "a handler that is not `database_only`", 0, 0]');
INSERT INTO "corral_lanes" VALUES('4cd721d99176e67f3882',0,2,2,1,0,0,NULL,NULL,677526930,0,0,1,1,3.51089000105275772512e-03,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('4cd721d99176e67f3882',1,6,6,5,0,0,NULL,NULL,4064517741,0,0,2,2,1.20624499977566301823e-02,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('5b3db6fcca5bde9d2a16',0,2,3,1,1,0,NULL,NULL,7222337515,0,0,3,1,2.12013999771443195641e-03,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "corral_lanes" VALUES('c1ee21345da89faffdc1',0,6,6,2,1,0,NULL,NULL,6351632732,0,0,3,2,2.67084000006434507668e-03,NULL,NULL,NULL,NULL,'[5, "a handler that is not `database_only`", 0, 0]');
INSERT INTO "corral_lanes" VALUES('c1ee21345da89faffdc1',1,5,5,2,0,0,NULL,NULL,2404221385,0,0,3,2,4.44706000416772440076e-03,NULL,NULL,NULL,NULL,'[5, "a handler that is not `database_only`", 0, 0]');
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
INSERT INTO "corral_messages" VALUES(1,'8c47b60ec897c0573d89','second','2027-01-02 07:47:36.906163',NULL,'"early"');
CREATE TABLE corral_meta (
	app_id TEXT NOT NULL, 
	PRIMARY KEY (app_id)
);
INSERT INTO "corral_meta" VALUES('30fde40ebd1e771c2dec5ec3c674cfac');
CREATE TABLE corral_old_values (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run_id TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	remaining INTEGER NOT NULL, 
	undone TEXT DEFAULT '0' NOT NULL, 
	shapes TEXT NOT NULL, 
	content BLOB NOT NULL
, bytes BIGINT DEFAULT '0' NOT NULL, added TEXT, role TEXT);
INSERT INTO "corral_old_values" VALUES(1,'ba3e7a3d2b54439c6a37',1,1,'0','[["main.\"entry\"", "id", "text", "number", "code"]]',X'78016D4E3D0BC23010DDFD196F0EA28ED98A14757128E2926668CD8185E42A35252DE27FF752DC74BA77EF8B6730C1AECC0BB1693D4123341DAF6B10C761AE01855BEFC7C04F6883CEC91F698A72780C2D0D8BEE0856A1F70E9A47EF45A32476B3B3CAE47A65365F946D8969C86DC221CE0F5A9A4FE74B79282BA9BB16D5FE5864F4CB4922DDFBFF33B90979FEB25BC2A973F10EBD7DDB0FA6D74484',226,NULL,NULL);
INSERT INTO "corral_old_values" VALUES(2,'ba3e7a3d2b54439c6a37',1,1,'0','[["main.\"entry\"", "id", "text", "number", "code"]]',X'78016D4E3D0BC23010DDFD196F0EA2B8652B52D4C5A1884B9AA135072D2457A929B188FFDD4B71D3E9DEBD2F9EC10CBB322FC4A6F5048DD0F4BCAE411CC7B906146E839F023FA00D7A277FA46794C35368695C7447B00A8377D03C792F1A25B19B9D5526D72BB3F9A26C4B4C636E130E71BED3D27C3A5FCA435949DDB5A8F6C722A35F4E12A91BFECFE426E4F9CB6E09A7DEC50E7AFBB61FA9354488',226,NULL,NULL);
INSERT INTO "corral_old_values" VALUES(3,'4cd721d99176e67f3882',1,1,'0','[["main.\"account\"", "id", "done"]]',X'7801758FCD0AC2301084EF3EC69E8B24A2A2BD2914114441BCA539C436DA40BA29312548E9BBBB2D0A7AF0B6DFFECCEC082E27A283A0AE56430AB53238CD4115856B31E4000914CEB6353E2015604AE2D2A1069980B325F504978960921875FC301FD845D47E386304E1D9E851627FBC64BBEC4C3ADBD3E9906D8E83D4CDE05DFBC61B0CB4D47D5B5E9555588C86DEC571CA4973CED98A2DD88CADE97CF9DBE813B0EA11205D52152BF72F18AA7A88FCCE4A1F4553860A52DECB176BF454BD',278,NULL,NULL);
INSERT INTO "corral_old_values" VALUES(4,'4cd721d99176e67f3882',1,1,'0','[["main.\"account\"", "id", "done"]]',X'7801758FCD0AC2301084EF3EC69E8BA445457B532822480BE22DCD216DA30DA49BD2468288EFEEA628E8C1DB7EFB33B3C31331E30F70B2320A52E8A4C67909B2AEED0D5D0910416DCDADC311520EBA216E2C2A101158D3508F2722E24C10A3F21F8E035B8F6A08678CC0DD7B35491CF273B6CF4EA4B32B8A63B6CD83D445E3550DFDA0D1D1D2E3DBB29246623D190ED64FD3843417315BB3254BD886CE57BF8D6704468E0ED21555BEB5FF82A1EC42E47756FAC8EBC6B590C64FF1026F0654C1',278,NULL,NULL);
INSERT INTO "corral_old_values" VALUES(5,'4cd721d99176e67f3882',4,4,'0','[["main.\"account\"", "id", "done"]]',X'780175904F6B023110C5EF7E8A65CE43C9FEA5EECDC2520A45A1788B39C4DD5803D989AC9150C4EFEE6CE8A10A652EC9EF25F31E4F96985598D598356A21AF10F4DE196861D4965E76A0FBDE5F28EC00107AEF2E239DA1956007BE0F9E0C2804EF0666B2C40A6B6C144A8169146B64E2A396639A59F391CC34AF13CC0A2C19859F9349061FEB6DF7DE7DB1CBDB66F3D9ADD6B3D1C1D2B7994E93A5C08FAE7F03EDB5D3D4A738938F492D7973958B57518B422CF97BF50CEA67D03C821B82D3E7006DC3A778F4FF15437A9C2BFBED8A33473B8423B4F94DDD01834162FA',351,NULL,NULL);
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
INSERT INTO "corral_outbox" VALUES(19,'note/bca25bef78d0b143fe19','action','timer',NULL,'2027-01-02 07:47:38.167013','2036-12-30 07:47:37.778479',NULL,NULL,'note','');
INSERT INTO "corral_outbox" VALUES(20,'step/a07382fb2ba334b1f3b5','chain','timer',NULL,'2027-01-02 07:47:38.573897','2036-12-30 07:47:39.569902',NULL,NULL,'step','');
INSERT INTO "corral_outbox" VALUES(22,'note/530078e490832e1b8ca9','action','timer',NULL,'2027-01-02 07:47:39.221665','2036-12-30 07:47:37.900096',NULL,NULL,'note','');
INSERT INTO "corral_outbox" VALUES(23,'note/2ae00f4626dcfab7c0f2','action','timer',NULL,'2027-01-02 07:47:40.286680','2036-12-30 07:47:37.901195',NULL,NULL,'note','');
CREATE TABLE corral_pages (
	run_id TEXT NOT NULL, 
	first BIGINT NOT NULL, 
	size INTEGER NOT NULL, 
	content TEXT NOT NULL, role TEXT, 
	PRIMARY KEY (run_id, first)
);
INSERT INTO "corral_pages" VALUES('ba3e7a3d2b54439c6a37',0,2,'{"items":["x","y"],"key_types":null,"lines":[],"errors":{},"first":0}',NULL);
INSERT INTO "corral_pages" VALUES('4cd721d99176e67f3882',0,6,'{"items":[1,2,3,4,5,6],"key_types":null,"lines":null,"errors":{},"first":0,"table":"account (id)"}',NULL);
INSERT INTO "corral_pages" VALUES('5b3db6fcca5bde9d2a16',0,3,'{"items":["one","two","three"],"key_types":null,"lines":[],"errors":{},"first":0}',NULL);
INSERT INTO "corral_pages" VALUES('c1ee21345da89faffdc1',0,6,'{"items":[1,2,3,4,5,6],"key_types":["int"],"lines":null,"errors":{},"first":0}',NULL);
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
INSERT INTO "corral_results" VALUES('ba3e7a3d2b54439c6a37',0,'{"0": "\"x for acme\""}');
INSERT INTO "corral_results" VALUES('ba3e7a3d2b54439c6a37',1,'{"1": "\"y for acme\""}');
CREATE TABLE corral_row_index (
	run_id TEXT NOT NULL, 
	digest BIGINT NOT NULL, 
	seq BIGINT NOT NULL, 
	table_id TEXT NOT NULL, 
	digests BLOB NOT NULL, 
	PRIMARY KEY (run_id, digest, seq, table_id)
);
INSERT INTO "corral_row_index" VALUES('ba3e7a3d2b54439c6a37',450215437,1,'main."entry"',X'0DBED51A');
INSERT INTO "corral_row_index" VALUES('ba3e7a3d2b54439c6a37',2363233923,1,'',X'8316DC8C');
INSERT INTO "corral_row_index" VALUES('ba3e7a3d2b54439c6a37',1842515611,2,'main."entry"',X'9B8ED26D');
INSERT INTO "corral_row_index" VALUES('ba3e7a3d2b54439c6a37',4225443349,2,'',X'1526DBFB');
INSERT INTO "corral_row_index" VALUES('4cd721d99176e67f3882',2212294583,3,'main."account"',X'B7EFDC83');
INSERT INTO "corral_row_index" VALUES('4cd721d99176e67f3882',450215437,4,'main."account"',X'0DBED51A');
INSERT INTO "corral_row_index" VALUES('4cd721d99176e67f3882',1842515611,5,'main."account"',X'9B8ED26D');
INSERT INTO "corral_row_index" VALUES('4cd721d99176e67f3882',4088798008,5,'main."account"',X'381BB6F3');
INSERT INTO "corral_row_index" VALUES('4cd721d99176e67f3882',2226203566,5,'main."account"',X'AE2BB184');
INSERT INTO "corral_row_index" VALUES('4cd721d99176e67f3882',498629140,5,'main."account"',X'147AB81D');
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
INSERT INTO "corral_runs" VALUES(1,'33713b0dff9e8978afb1','note','action','complete','note/33713b0dff9e8978afb1',NULL,NULL,NULL,NULL,NULL,'40462d9ad711941adbad43f4',NULL,0,'2027-01-02 07:47:35.677706','2027-01-02 07:47:35.677706',NULL,'2027-01-02 07:47:36.053870','2027-01-02 07:47:36.075861',NULL,NULL,NULL,NULL,1,NULL,0,NULL,NULL,3576885106,0,0,1,1,2.6567200002318713814e-03,'{}','{"text":"done"}',NULL,'"DONE"',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(2,'ba3e7a3d2b54439c6a37','sign','bulk','complete','sign/ba3e7a3d2b54439c6a37',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:35.810220','2027-01-02 07:47:35.810220',NULL,'2027-01-02 07:47:36.065384','2027-01-02 07:47:36.234516',NULL,NULL,NULL,NULL,0,2,2,NULL,NULL,86494661,0,0,0,0,0.0,'{"undoable": true, "keep_results": true, "list": "b2d2f9f9002fea2a4104bb00"}','{}',NULL,NULL,NULL,NULL,'{"tenant": "acme"}',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(3,'8119ccbb47aca34f0231','corral.schedule:yearly:f8dae0a7','chain','cancelled','corral.schedule:yearly:f8dae0a7/8119ccbb47aca34f0231',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:35.965999','2028-02-29 00:00:00.000000',NULL,NULL,'2027-01-02 07:47:36.896003',NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,1,0,0,0,0,0.0,'{}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(4,'4cd721d99176e67f3882','close_all','bulk','complete','close_all/4cd721d99176e67f3882',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:36.249607','2027-01-02 07:47:36.249607',NULL,'2027-01-02 07:47:36.296369','2027-01-02 07:47:36.460238',NULL,NULL,NULL,NULL,0,6,6,NULL,NULL,2766209035,0,0,0,0,0.0,'{"undoable": true}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(5,'f9c4db54403ff77d13ef','book','flow','pending','book/f9c4db54403ff77d13ef','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:36.472551','2027-01-02 07:47:36.777702',NULL,'2027-01-02 07:47:36.695411',NULL,NULL,'{"kind":"run","subject":"bca25bef78d0b143fe19","detail":"note","task":"","since":"2027-01-02T07:47:36.875169Z","tried":[]}',NULL,1,1,NULL,0,NULL,NULL,3472584682,0,0,1,1,1.05577000067569315434e-03,'{}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(6,'bca25bef78d0b143fe19','note','action','pending','note/bca25bef78d0b143fe19','later','2036-12-30 07:47:36.778479',NULL,NULL,NULL,NULL,'f9c4db54403ff77d13ef',1,'2027-01-02 07:47:36.778479','2036-12-30 07:47:36.778479',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{"wakes": ["book/f9c4db54403ff77d13ef"]}','{"text":"reminder"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(7,'530078e490832e1b8ca9','note','action','pending','note/530078e490832e1b8ca9','later','2036-12-30 07:47:36.900096',NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:36.900096','2036-12-30 07:47:36.900096',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{}','{"text":"later"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(8,'2ae00f4626dcfab7c0f2','note','action','cancelled','note/2ae00f4626dcfab7c0f2',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:36.901195','2036-12-30 07:47:36.901195',NULL,NULL,'2027-01-02 07:47:40.414457',NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,1,0,0,0,0,0.0,'{}','{"text":"cancelled"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(9,'c1ee21345da89faffdc1','add','bulk','calculating','add/c1ee21345da89faffdc1','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:36.901934','2027-01-02 07:47:36.901934',NULL,'2027-01-02 07:47:37.039536',NULL,NULL,NULL,NULL,NULL,0,6,6,NULL,NULL,609771396,0,0,0,0,0.0,'{"on_finish": ["report", "info"]}','{"amount":5}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(10,'5b3db6fcca5bde9d2a16','spell','bulk','failed','spell/5b3db6fcca5bde9d2a16',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:36.903006','2027-01-02 07:47:36.903006',NULL,'2027-01-02 07:47:37.041740','2027-01-02 07:47:37.277965',NULL,NULL,NULL,NULL,0,3,3,NULL,NULL,2578689174,0,0,0,0,0.0,'{"in_order": true, "list": "2ae8d1c73dd62a6c0360fa50"}','{}',NULL,NULL,'1 of 3 items failed, which is past max_failures=0, and left 1 unhandled',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(11,'a07382fb2ba334b1f3b5','step','chain','pending','step/a07382fb2ba334b1f3b5','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:36.904496','2036-12-30 07:47:38.569902',NULL,'2027-01-02 07:47:37.026217',NULL,NULL,NULL,NULL,NULL,2,NULL,0,NULL,NULL,4903993907,0,0,2,2,2.58082999789621680975e-03,'{}','{"number":1}','{"task": "step", "args": "{\"number\":3}", "options": {}}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(12,'8c47b60ec897c0573d89','approve','flow','pending','approve/8c47b60ec897c0573d89','head',NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 07:47:36.905308','2036-12-30 07:47:37.529528',NULL,'2027-01-02 07:47:37.046168',NULL,NULL,NULL,'{"name": "first", "schema": {"items": {"type": "string"}, "type": "array"}}',0,1,NULL,0,NULL,NULL,4913228333,0,0,1,1,2.16857000123127363622e-03,'{}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(13,'f5be0766ed80090e80d1','post','job','complete','ledger/a_b~0a94e877dc84b50de8c5b21f',NULL,NULL,'ledger','a/b','0a94e877dc84b50de8c5b21f',NULL,NULL,0,'2027-01-02 07:47:36.908244','2027-01-02 07:47:36.908244',NULL,'2027-01-02 07:47:37.039103','2027-01-02 07:47:37.054033',NULL,NULL,NULL,NULL,1,NULL,0,NULL,NULL,1357869397,0,0,1,1,9.24609998037340119481e-04,'{"on_failure": "hold", "newest_first": false}','{"key":"a/b","number":1}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(14,'839e473b3b720693d715','post','job','failed','ledger/a_b~0a94e877dc84b50de8c5b21f','head',NULL,'ledger','a/b','0a94e877dc84b50de8c5b21f',NULL,NULL,0,'2027-01-02 07:47:37.057429','2027-01-02 07:47:37.057429',NULL,'2027-01-02 07:47:37.184974','2027-01-02 07:47:37.192768',NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,876200400,0,1,1,0,1.68809998285723850131e-04,'{"on_failure": "hold", "newest_first": false}','{"key":"a/b","number":2}',NULL,NULL,'ValueError: broken','Traceback (most recent call last):
  File "tasks.py", line 57, in post
    raise ValueError("broken")
ValueError: broken
',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "corral_runs" VALUES(15,'78a4af8088d8c71aceb7','post','job','pending','ledger/a_b~0a94e877dc84b50de8c5b21f','ready',NULL,'ledger','a/b','0a94e877dc84b50de8c5b21f',NULL,NULL,0,'2027-01-02 07:47:37.066393','2027-01-02 07:47:37.066393',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL,NULL,0,0,0,0,0,0.0,'{"on_failure": "hold", "newest_first": false}','{"key":"a/b","number":3}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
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
INSERT INTO "corral_schedules" VALUES('yearly','{"name":"yearly","task":"note","cron":"0 0 29 2 *","every":null,"tz":"UTC","missed":"none","overlap":false,"args":{"text":"leap"},"version":"f8dae0a7"}','["f8dae0a7"]','["note", "report", "add", "spell", "step", "post", "approve", "sign", "close_all", "book"]','2027-01-02 07:47:35.968205','2027-01-02 07:47:38.994110',NULL,'2027-01-02 07:47:35.965999','8119ccbb47aca34f0231');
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
INSERT INTO "corral_started" VALUES('f9c4db54403ff77d13ef','bca25bef78d0b143fe19',1,0);
CREATE TABLE corral_tallies (
	minute BIGINT NOT NULL, 
	task TEXT NOT NULL, 
	done BIGINT DEFAULT '0' NOT NULL, 
	failed BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (minute, task)
);
INSERT INTO "corral_tallies" VALUES(29981267,'add',4,1);
INSERT INTO "corral_tallies" VALUES(29981267,'close_all',6,0);
INSERT INTO "corral_tallies" VALUES(29981267,'note',1,0);
INSERT INTO "corral_tallies" VALUES(29981267,'post',1,1);
INSERT INTO "corral_tallies" VALUES(29981267,'sign',2,0);
INSERT INTO "corral_tallies" VALUES(29981267,'spell',1,1);
INSERT INTO "corral_tallies" VALUES(29981267,'step',2,0);
CREATE TABLE corral_tenant_tallies (
	tenant TEXT NOT NULL, 
	minute BIGINT NOT NULL, 
	task TEXT NOT NULL, 
	done BIGINT DEFAULT '0' NOT NULL, 
	failed BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (tenant, minute, task)
);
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
CREATE UNIQUE INDEX corral_runs_one_head ON corral_runs (workflow) WHERE stage = 'head';
CREATE UNIQUE INDEX corral_runs_dedupe ON corral_runs (dedupe);
CREATE INDEX corral_runs_status ON corral_runs (status, seq);
CREATE UNIQUE INDEX corral_runs_id ON corral_runs (id);
CREATE INDEX corral_runs_key ON corral_runs (key_digest, seq) WHERE key_digest IS NOT NULL;
CREATE INDEX corral_runs_parent ON corral_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX corral_messages_run ON corral_messages (run_id, name, seq);
CREATE INDEX corral_runs_schedule ON corral_runs (schedule, seq) WHERE schedule IS NOT NULL;
CREATE INDEX corral_runs_task ON corral_runs (task, seq) WHERE queue IS NULL;
CREATE INDEX corral_runs_later ON corral_runs (joins_at) WHERE stage = 'later';
CREATE INDEX corral_runs_waiting ON corral_runs (seq) WHERE wait IS NOT NULL;
CREATE INDEX corral_failures_waiting ON corral_failures (run_id, due, position) WHERE due IS NOT NULL;
CREATE INDEX corral_outbox_run ON corral_outbox (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX corral_outbox_due ON corral_outbox (due, seq) WHERE reason <> 'timer' AND overflow IS NULL;
CREATE INDEX corral_outbox_timers ON corral_outbox (due, seq) WHERE reason = 'timer' AND overflow IS NULL;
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
INSERT INTO "sqlite_sequence" VALUES('corral_runs',15);
INSERT INTO "sqlite_sequence" VALUES('corral_outbox',23);
INSERT INTO "sqlite_sequence" VALUES('corral_old_values',5);
INSERT INTO "sqlite_sequence" VALUES('corral_messages',1);
INSERT INTO "sqlite_sequence" VALUES('corral_events',2);
COMMIT;
