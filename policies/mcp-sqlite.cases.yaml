# Run with: episem-guard test policies/mcp-sqlite.yaml
version: 1

replies:
  holds:
    tool: read_query
    args: {query: SELECT * FROM legal_holds}
    result: "[{'table_name': 'invoices'}]"
  triggers:
    tool: read_query
    args:
      query: SELECT count(*) AS n FROM sqlite_master WHERE type = 'trigger' OR sql LIKE '%REPLACE%'
    result: "[{'n': 0}]"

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
        replies: {triggers: {result: "[{'n': 1}]"}}
        expect: deny
        rule: nothing_indirect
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
