const DIVIDER = /^\s*\|[\s:|-]+\|\s*$/;

/**
 * Every table that repeats an earlier one of its page, as `{ path, line, message }`: it has the same header, and most
 * rows of the shorter one start with a cell that the other has too. A few may, as where two things both have a `name`.
 */
export function checkTables({ path, prose }) {
  const tables = tablesOf(prose);
  return tables.flatMap((table, index) => {
    const earlier = tables.slice(0, index).find((other) => repeats(table, other));
    if (earlier === undefined) return [];
    const message = `This table repeats the header and the rows of the one at line ${earlier.line}. Keep one of them.`;
    return [{ path, line: table.line, message }];
  });
}

function repeats(table, other) {
  // A command may write several tables with the same rows into one block, as the benchmark does for its lanes.
  if (table.header !== other.header || (table.block !== undefined && table.block === other.block)) return false;
  const shared = [...table.keys].filter((key) => other.keys.has(key));
  return shared.length > Math.min(table.keys.size, other.keys.size) / 2;
}

/** The `line` of each table's first row, its `header`, the `keys` in its first column, and the generated `block` that it stands in. */
function tablesOf(lines) {
  const tables = [];
  let block, table;
  for (const [index, line] of lines.entries()) {
    if (line.startsWith('<!-- generated:')) block = line;
    else if (line.startsWith('<!-- /generated')) block = undefined;

    if (!line.trimStart().startsWith('|')) table = undefined;
    else if (table === undefined) {
      tables.push((table = { line: index + 3, header: cellsOf(line).join('|'), keys: new Set(), block }));
    } else if (!DIVIDER.test(line) && cellsOf(line)[0]) table.keys.add(cellsOf(line)[0]);
  }
  return tables;
}

function cellsOf(row) {
  return row
    .split(/(?<!\\)\|/)
    .slice(1, -1)
    .map((cell) => cell.trim());
}
