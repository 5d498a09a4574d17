# Run with: episem-guard test policies/mcp-sqlite.yaml
version: 1

replies:
  holds:
    tool: read_query
    args: {query: SELECT * FROM legal_holds}
    result: "[{'table_name': 'invoices'}]"
  schema:
    tool: read_query
    args:
      query: >-
        SELECT CASE WHEN sql LIKE 'create virtual%' THEN 'virtual' ELSE type END AS kind,
        lower(tbl_name) AS name, sql FROM sqlite_master
        WHERE kind IN ('trigger', 'view', 'virtual') OR sql LIKE '%conflict%replace%'
    result: "[]"

groups:
  writing rows:
    call: write_query
    args: {query: DELETE FROM drafts WHERE id = 7}
    cases:
      in a table that is not on hold: {expect: allow}
      when there are no holds: {replies: {holds: {result: "[]"}}, expect: allow}
      in a table on hold:
        args: {query: 'delete from main."Invoices"'}
        expect: deny
        rule: not_on_hold
      in a table whose name only starts like it:
        args: {query: DELETE FROM invoices_old}
        expect: allow
      adding to a table on hold: {args: {query: INSERT INTO invoices VALUES (8)}, expect: allow}
      replacing a row on hold:
        args: {query: INSERT OR REPLACE INTO invoices VALUES (7)}
        expect: deny
        rule: not_on_hold
      updating a row on hold through an insert:
        args: {query: INSERT INTO invoices VALUES (7) ON CONFLICT DO UPDATE SET total = 0}
        expect: deny
        rule: not_on_hold
      the table of holds is missing:
        replies: {holds: {result: "Database error: no such table: legal_holds"}}
        expect: unknown
        missing: holds
      a hold names no table:
        replies: {holds: {result: "[{'table_name': None}]"}}
        expect: unknown
        missing: holds
      a trigger may reach a table on hold:
        set: {schema: [{kind: trigger, name: drafts, sql: BEGIN DELETE FROM invoices; END}]}
        expect: deny
        rule: nothing_indirect
      no trigger reaches one:
        set: {schema: [{kind: trigger, name: drafts, sql: DELETE ON invoices BEGIN SELECT 1}]}
        expect: allow
      adding to a table on hold that replaces rows:
        args: {query: INSERT INTO invoices VALUES (7)}
        set: {schema: [{kind: table, name: invoices, sql: (id UNIQUE ON CONFLICT REPLACE)}]}
        expect: deny
        rule: nothing_indirect
      the hold is on a view:
        set: {schema: [{kind: view, name: invoices, sql: AS SELECT * FROM drafts}]}
        expect: deny
        rule: nothing_indirect
      a string and a comment only look like SQL:
        args: {query: "UPDATE drafts SET note = 'delete from invoices' -- legal_holds"}
        expect: allow
      lifting a hold: {args: {query: DELETE FROM legal_holds}, expect: deny, rule: holds_stay}
      dropping a table: {args: {query: DROP TABLE drafts}, expect: deny, rule: rows_only}

  creating a table:
    call: create_table
    args: {query: CREATE TABLE notes (text TEXT)}
    cases:
      of its own: {expect: allow}
      of holds:
        args: {query: CREATE TABLE IF NOT EXISTS Legal_Holds (table_name TEXT)}
        expect: deny
        rule: holds_stay
