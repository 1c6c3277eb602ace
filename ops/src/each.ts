type OneOfEach<Row> = { -readonly [Name in keyof Row]: Row[Name] extends readonly (infer Value)[] ? Value : Row[Name] };

/** A named case for each value of a param that is given as a list. With several lists, the first changes slowest. */
export function each<const Row extends { readonly why: string }>(row: Row): OneOfEach<Row>[] {
  let rows: object[] = [{}];
  for (const [name, values] of Object.entries(row)) {
    rows = rows.flatMap((before) => [values].flat().map((value) => ({ ...before, [name]: value })));
  }
  return rows as OneOfEach<Row>[];
}
