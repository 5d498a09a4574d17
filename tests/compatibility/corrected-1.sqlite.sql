-- Receipts of format 1 whose rules a later evaluator judges otherwise. They must still verify.
BEGIN TRANSACTION;
CREATE TABLE episem_commits (
	receipt_id TEXT NOT NULL,
	scope TEXT NOT NULL,
	position BIGINT NOT NULL,
	tool TEXT NOT NULL,
	call_id TEXT NOT NULL,
	args TEXT NOT NULL,
	at BIGINT NOT NULL,
	policy TEXT NOT NULL,
	changes TEXT NOT NULL,
	may_have_run BOOLEAN NOT NULL,
	worker BIGINT NOT NULL,
	change_position BIGINT NOT NULL,
	ended BIGINT NOT NULL,
	ended_tick BIGINT,
	PRIMARY KEY (receipt_id, scope)
);
CREATE TABLE episem_head (
	format INTEGER NOT NULL,
	position BIGINT NOT NULL,
	hash TEXT NOT NULL,
	PRIMARY KEY (format)
);
INSERT INTO "episem_head" VALUES(1,5,'aa49062b75508da3f1549b726bb3d809248866930390a95a2a2adb8e367c43e0');
CREATE TABLE episem_holds (
	scope TEXT NOT NULL,
	worker BIGINT NOT NULL,
	token BIGINT NOT NULL,
	overtaken BOOLEAN NOT NULL,
	PRIMARY KEY (scope)
);
CREATE TABLE episem_policies (
	digest TEXT NOT NULL,
	text TEXT NOT NULL,
	PRIMARY KEY (digest)
);
INSERT INTO "episem_policies" VALUES('425e6fb7b2376763c9a1ddc7447f63a40a367b066c6a621da094c23344373397','"{\"version\": 1, \"name\": \"corrected\", \"facts\": {\"f\": {\"schema\": {\"type\": \"object\", \"properties\": {\"active\": {\"type\": \"boolean\"}, \"frozen\": {\"type\": \"boolean\"}}}, \"from\": [{\"tool\": \"t\", \"value\": \"result\"}]}}, \"commits\": {\"pay\": {\"rules\": {\"r\": \"f() == {''active'': true}\"}}}}"');
INSERT INTO "episem_policies" VALUES('3323462422dc6d589d2e402f8f94455f125e465b9effe806eada3e6800eb6ce4','"{\"version\": 1, \"name\": \"corrected\", \"facts\": {\"f\": {\"schema\": {\"type\": \"object\"}, \"from\": [{\"tool\": \"t\", \"value\": \"result\"}]}}, \"commits\": {\"pay\": {\"rules\": {\"r\": \"f() == {''active'': true}\"}}}}"');
INSERT INTO "episem_policies" VALUES('4f0fd5517080b4fa04f7dd4f57976f34e7efe61ad67884c0bf6afcdf6befc5dd','"{\"version\": 1, \"name\": \"corrected\", \"facts\": {\"f\": {\"schema\": {\"type\": \"string\"}, \"from\": [{\"tool\": \"t\", \"value\": \"result\"}]}}, \"commits\": {\"pay\": {\"rules\": {\"r\": \"double(f()) <= 5000.0\"}}}}"');
INSERT INTO "episem_policies" VALUES('f332f1aefc528828160712140bf7ce678d40f343cdd9a8671ac304444ad25a97','"{\"version\": 1, \"name\": \"corrected\", \"facts\": {\"f\": {\"schema\": {\"type\": \"integer\"}, \"from\": [{\"tool\": \"t\", \"value\": \"result\"}]}}, \"commits\": {\"pay\": {\"rules\": {\"r\": \"uint(f()) - uint(2) <= 100u\"}}}}"');
INSERT INTO "episem_policies" VALUES('86c948c22cb7c917702615c4c0a76e1d5e96931841426b4e16da008a1432ee7d','"{\"version\": 1, \"name\": \"corrected\", \"facts\": {\"f\": {\"schema\": {\"type\": \"object\", \"properties\": {\"a\": {\"type\": [\"integer\", \"null\"]}}}, \"from\": [{\"tool\": \"t\", \"value\": \"result\"}]}}, \"commits\": {\"pay\": {\"rules\": {\"r\": \"f().a == 1 || f().a == null\"}}}}"');
CREATE TABLE episem_receipts (
	position INTEGER NOT NULL,
	receipt_id TEXT NOT NULL,
	run_key TEXT,
	thread TEXT,
	tool TEXT NOT NULL,
	verdict TEXT NOT NULL,
	outcome TEXT NOT NULL,
	at BIGINT NOT NULL,
	PRIMARY KEY (position),
	UNIQUE (receipt_id),
	UNIQUE (run_key)
);
INSERT INTO "episem_receipts" VALUES(1,'6726708d7372476abec21c06cbe56aef',NULL,'a0b8bdfb23580f13174c85f791d42c436881627cf076c096fefea3d7aa93ac5e','9350872d712a127c494d7dc35e46b0bc9e62e288239708e581dfc3a1400154a4','allow','withheld',1798282759262077);
INSERT INTO "episem_receipts" VALUES(2,'516924ea49ab46e9b662e1c422e60168',NULL,'4b0a5fefc328e6b9257bc535e3c5d26fec36b52f92e277618bf5b30fc3885e58','9350872d712a127c494d7dc35e46b0bc9e62e288239708e581dfc3a1400154a4','allow','withheld',1798282759262077);
INSERT INTO "episem_receipts" VALUES(3,'59f371f5634e4eea960311c9a85de2b5',NULL,'66c6514d811f4f16cb90ed0b5cd0e8a5cac513d57b2684d47f353d0683ebadb5','9350872d712a127c494d7dc35e46b0bc9e62e288239708e581dfc3a1400154a4','allow','withheld',1798282759262077);
INSERT INTO "episem_receipts" VALUES(4,'2e0320922f9540ee8828fea01362dfca',NULL,'fa67ce8fc8132cc1ea14f5e09162f989ec45a596730b79154b5e243a26e2f81a','9350872d712a127c494d7dc35e46b0bc9e62e288239708e581dfc3a1400154a4','allow','withheld',1798282759262077);
INSERT INTO "episem_receipts" VALUES(5,'606a7df7a2f443e2a6728ffaa58344bf',NULL,'141b515ce7d3d31fd853f2701e8dee9809c26570a46ddfef6818000a58382aaa','9350872d712a127c494d7dc35e46b0bc9e62e288239708e581dfc3a1400154a4','unknown','withheld',1798282759262077);
CREATE TABLE episem_records (
	position INTEGER NOT NULL,
	receipt_id TEXT NOT NULL,
	hash TEXT NOT NULL,
	body TEXT NOT NULL,
	PRIMARY KEY (position)
);
INSERT INTO "episem_records" VALUES(1,'6726708d7372476abec21c06cbe56aef','73699ca015669f350bac6361ea229ab924b6078aaea4596a5d4c09a39c413bb4','{"kind":"withheld","id":"6726708d7372476abec21c06cbe56aef","run_key":null,"scopes":[],"changes":null,"receipt":{"id":"6726708d7372476abec21c06cbe56aef","format":1,"thread_id":"thread-0","call_id":null,"at":"2026-12-26T10:59:19.262077+00:00","tool":"pay","args":{},"policy":{"name":"corrected","digest":"425e6fb7b2376763c9a1ddc7447f63a40a367b066c6a621da094c23344373397"},"verdict":"allow","outcome":"withheld","mode":"enforce","approval":null,"rules":[{"name":"r","verdict":"allow","error":null}],"facts":[{"name":"f","subject":{},"value":{"active":true},"tool":"t","args":{},"call_id":null,"observed_at":"2026-12-26T10:59:19.262077+00:00","recovered":true}],"missing":[],"inputs":{"now":"2026-12-26T10:59:19.262077+00:00","context":{},"history":{},"evaluated":true},"settlement":null}}');
INSERT INTO "episem_records" VALUES(2,'516924ea49ab46e9b662e1c422e60168','62c464e76ad7b834260cee828dc176428c099ddc36aca812670ca5c31e908775','{"kind":"withheld","id":"516924ea49ab46e9b662e1c422e60168","run_key":null,"scopes":[],"changes":null,"receipt":{"id":"516924ea49ab46e9b662e1c422e60168","format":1,"thread_id":"thread-1","call_id":null,"at":"2026-12-26T10:59:19.262077+00:00","tool":"pay","args":{},"policy":{"name":"corrected","digest":"3323462422dc6d589d2e402f8f94455f125e465b9effe806eada3e6800eb6ce4"},"verdict":"allow","outcome":"withheld","mode":"enforce","approval":null,"rules":[{"name":"r","verdict":"allow","error":null}],"facts":[{"name":"f","subject":{},"value":{"active":true},"tool":"t","args":{},"call_id":null,"observed_at":"2026-12-26T10:59:19.262077+00:00","recovered":true}],"missing":[],"inputs":{"now":"2026-12-26T10:59:19.262077+00:00","context":{},"history":{},"evaluated":true},"settlement":null}}');
INSERT INTO "episem_records" VALUES(3,'59f371f5634e4eea960311c9a85de2b5','438b8af37cc6d7403b58056f0be19d353e6a15b4e4165c6dc9ca5eae9e3a0afd','{"kind":"withheld","id":"59f371f5634e4eea960311c9a85de2b5","run_key":null,"scopes":[],"changes":null,"receipt":{"id":"59f371f5634e4eea960311c9a85de2b5","format":1,"thread_id":"thread-2","call_id":null,"at":"2026-12-26T10:59:19.262077+00:00","tool":"pay","args":{},"policy":{"name":"corrected","digest":"4f0fd5517080b4fa04f7dd4f57976f34e7efe61ad67884c0bf6afcdf6befc5dd"},"verdict":"allow","outcome":"withheld","mode":"enforce","approval":null,"rules":[{"name":"r","verdict":"allow","error":null}],"facts":[{"name":"f","subject":{},"value":"5000.0000000000000004","tool":"t","args":{},"call_id":null,"observed_at":"2026-12-26T10:59:19.262077+00:00","recovered":true}],"missing":[],"inputs":{"now":"2026-12-26T10:59:19.262077+00:00","context":{},"history":{},"evaluated":true},"settlement":null}}');
INSERT INTO "episem_records" VALUES(4,'2e0320922f9540ee8828fea01362dfca','8b6c4ee059ea0b58038ffd63f1902e9081b5b26b244fdec4b386bf9e07f5db23','{"kind":"withheld","id":"2e0320922f9540ee8828fea01362dfca","run_key":null,"scopes":[],"changes":null,"receipt":{"id":"2e0320922f9540ee8828fea01362dfca","format":1,"thread_id":"thread-3","call_id":null,"at":"2026-12-26T10:59:19.262077+00:00","tool":"pay","args":{},"policy":{"name":"corrected","digest":"f332f1aefc528828160712140bf7ce678d40f343cdd9a8671ac304444ad25a97"},"verdict":"allow","outcome":"withheld","mode":"enforce","approval":null,"rules":[{"name":"r","verdict":"allow","error":null}],"facts":[{"name":"f","subject":{},"value":1,"tool":"t","args":{},"call_id":null,"observed_at":"2026-12-26T10:59:19.262077+00:00","recovered":true}],"missing":[],"inputs":{"now":"2026-12-26T10:59:19.262077+00:00","context":{},"history":{},"evaluated":true},"settlement":null}}');
INSERT INTO "episem_records" VALUES(5,'606a7df7a2f443e2a6728ffaa58344bf','aa49062b75508da3f1549b726bb3d809248866930390a95a2a2adb8e367c43e0','{"kind":"withheld","id":"606a7df7a2f443e2a6728ffaa58344bf","run_key":null,"scopes":[],"changes":null,"receipt":{"id":"606a7df7a2f443e2a6728ffaa58344bf","format":1,"thread_id":"thread-4","call_id":null,"at":"2026-12-26T10:59:19.262077+00:00","tool":"pay","args":{},"policy":{"name":"corrected","digest":"86c948c22cb7c917702615c4c0a76e1d5e96931841426b4e16da008a1432ee7d"},"verdict":"unknown","outcome":"withheld","mode":"enforce","approval":null,"rules":[{"name":"r","verdict":"unknown","error":null}],"facts":[{"name":"f","subject":{},"value":{"a":null},"tool":"t","args":{},"call_id":null,"observed_at":"2026-12-26T10:59:19.262077+00:00","recovered":true}],"missing":[{"name":"f","subject":{},"reason":"omitted","fields":["a"]}],"inputs":{"now":"2026-12-26T10:59:19.262077+00:00","context":{},"history":{},"evaluated":true},"settlement":null}}');
CREATE INDEX ix_episem_records_receipt_id ON episem_records (receipt_id);
CREATE INDEX ix_episem_receipts_outcome ON episem_receipts (outcome, position);
CREATE INDEX ix_episem_receipts_thread ON episem_receipts (thread, position);
CREATE INDEX ix_episem_receipts_at ON episem_receipts (at);
CREATE INDEX ix_episem_commits_change ON episem_commits (scope, change_position);
CREATE INDEX ix_episem_commits_ended ON episem_commits (scope, ended);
CREATE INDEX ix_episem_commits_history ON episem_commits (scope, tool, at);
COMMIT;
