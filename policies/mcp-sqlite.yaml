# For the official SQLite MCP server: rows of a table that is on legal hold are never changed.
# The database needs a table of holds, which only a person can create or shorten:
#
#   CREATE TABLE legal_holds (table_name TEXT NOT NULL)
version: 2
name: mcp-sqlite
placeholders: ["", "N/A", "[REDACTED]"]

let:
  # SQL as SQLite splits it, without its comments. A string or a quoted name is one word.
  # Blanks follow, so that a rule can look ahead.
  words(sql): >-
    regex.extractAll(sql.lowerAscii(), r'--[^\n]*|/\*(?s:.*?)(?:\*/|$)|\x{FEFF}|\[[^\]]*\]'
        + r"|(?:'[^']*')+" + r'|(?:"[^"]*")+|(?:`[^`]*`)+|[\w$[:^ascii:]]+|[^[:space:]]')
      .filter(word, !word.matches(r'^(--|/\*|\x{FEFF})')) + ['', '', '', '', '', '', '', '']
  says(ws, first, second): ws.exists(i, word, word == first && ws[i + 1] == second)
  unquoted(word): "word.matches('^[\\'\"`[].') ? word.substring(1, size(word) - 1) : word"
  table_at(ws, i): "unquoted(ws[ws[i + 1] == '.' ? i + 2 : i])"
  written(ws): >-
    ws.transformList(i, word,
      word in ['into', 'update'] || word == 'delete' && ws[i + 1] == 'from',
      table_at(ws, word == 'delete' ? i + 2 : ws[i + 1] == 'or' ? i + 3 : i + 1))
  on_hold(table): holds().exists(hold, hold.table_name.lowerAscii() == table)
  protected(table): table == 'legal_holds' || on_hold(table)

# The server reports an error as an ordinary reply. It is not a Python list, so it gives no fact.
replies:
  read_query: {parse: python, complete: true}

facts:
  holds:
    description: The rows of the table legal_holds. Each names a table, without quotes or "main.".
    schema:
      type: array
      items:
        type: object
        properties: {table_name: {type: string, pattern: '^[\p{L}\p{N}_]+([ -][\p{L}\p{N}_]+)*$'}}
        required: [table_name]
    max_age: 0s  # a hold counts from the moment it is placed
    from:
      - {tool: read_query, args: {query: "'SELECT * FROM legal_holds'"}, value: result}
  indirect:
    description: The parts of the schema through which a query could change more than it says.
    schema:
      type: array
      items: {type: object, required: [kind, name, sql]}
    max_age: 0s
    from:
      - tool: read_query
        args:
          query: >-
            "SELECT CASE WHEN sql LIKE 'create virtual%' THEN 'virtual' ELSE type END AS kind,
            lower(tbl_name) AS name, sql FROM sqlite_master
            WHERE kind IN ('trigger', 'view', 'virtual') OR sql LIKE '%conflict%replace%'"
        value: result

every_commit:
  scope: "'database'"
  failed_when: result.matches('^(Database error|Error):')

commits:
  write_query:
    let:
      query: words(args.query)
      target: written(query)[0]
      is_plain_insert: query[0] == 'insert' && query.slice(1, 3) != ['or', 'replace']
          && !says(query, 'do', 'update')
      replaces: indirect().exists(it, it.name == target && (it.kind == 'virtual'
          || it.kind == 'table' && says(words(it.sql), 'conflict', 'replace')))
      fires: indirect().exists(it, it.name == target && it.kind == 'trigger')
      trigger_reaches_a_hold: indirect().exists(it, it.kind == 'trigger'
          && written(words(it.sql)).exists(t, protected(t)))
      held_rows_are_elsewhere: >-
        indirect().exists(it, it.kind in ['view', 'virtual'] && protected(it.name))
    rules:
      rows_only:
        require: args.query.matches(r'(?i)^\s*(insert|update|delete)\b')
        message: Begin the query with INSERT, UPDATE or DELETE. A person drops and alters tables.
      holds_stay:
        require: is_plain_insert || target != 'legal_holds'
        message: Only a person can lift a legal hold.
      not_on_hold:
        require: is_plain_insert || !on_hold(target)
        message: The query changes a table that is on legal hold.
      nothing_indirect:
        require: is_plain_insert && !replaces && !fires || size(holds()) == 0
          || !(replaces && protected(target) || fires && trigger_reaches_a_hold
            || held_rows_are_elsewhere)
        message: A trigger, a REPLACE clause or a view could make it change a table on hold.

  create_table:
    let:
      query: words(args.query)
    rules:
      # An empty table of holds would turn "cannot be read" into "there are none".
      holds_stay:
        require: "table_at(query, query[2] == 'if' && query[3] == 'not' ? 5 : 2) != 'legal_holds'"
        message: Only a person can create the table of legal holds.

# append_insight writes only to a memo in the server's memory.
unguarded: [list_tables, describe_table, append_insight]
