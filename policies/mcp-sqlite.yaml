# For the official SQLite MCP server: rows of a table that is on legal hold are never changed.
# The database needs a table of holds, which only a person can create or shorten:
#
#   CREATE TABLE legal_holds (table_name TEXT NOT NULL)
version: 2
name: mcp-sqlite
placeholders: ["", "N/A", "[REDACTED]"]

# The server reports an error as an ordinary reply. It is not a Python list, so it gives no fact.
facts:
  holds:
    description: The rows of the table legal_holds. Each names a table that is on hold.
    schema:
      type: array
      items:
        type: object
        properties: {table_name: {type: string, pattern: '^[A-Za-z0-9_]+$'}}
        required: [table_name]
    max_age: 0s  # a hold counts from the moment it is placed
    from:
      - tool: read_query
        args: {query: "'SELECT * FROM legal_holds'"}
        parse: python
        value: result
        complete: true
  indirect_writers:
    description: How many triggers and REPLACE clauses could change rows that a query does not name.
    schema: {type: integer}
    max_age: 0s
    from:
      - tool: read_query
        args:
          query: >-
            "SELECT count(*) AS n FROM sqlite_master WHERE type = 'trigger' OR sql LIKE '%REPLACE%'"
        parse: python
        value: result[0].n

commits:
  write_query:
    scope: "'database'"
    failed_when: &refused result.matches('^(Database error|Error):')
    let:
      sql: args.query.lowerAscii()
      is_plain_insert: >-
        sql.matches(r'^\s*insert\s+into\b') && !sql.matches(r'\bconflict\b')
      names_a_held_table: >-
        holds().exists(hold, sql.matches(r'\b' + hold.table_name.lowerAscii() + r'\b'))
    rules:
      rows_only:
        require: sql.matches(r'^\s*(insert|update|delete)\b')
        message: Begin the query with INSERT, UPDATE or DELETE. A person drops and alters tables.
      holds_stay:
        require: is_plain_insert || !sql.contains('legal_holds')
        message: Only a person can lift a legal hold.
      not_on_hold:
        require: is_plain_insert || !names_a_held_table
        message: The query names a table that is on legal hold.
      nothing_indirect:
        require: indirect_writers() == 0 || size(holds()) == 0
        message: A trigger or a REPLACE clause could change a table that is on legal hold.

  create_table:
    scope: "'database'"
    failed_when: *refused
    rules:
      # An empty table of holds would turn "cannot be read" into "there are none".
      holds_stay:
        require: "!args.query.lowerAscii().contains('legal_holds')"
        message: Only a person can create the table of legal holds.

# append_insight writes only to a memo in the server's memory.
unguarded: [list_tables, describe_table, append_insight]
