// node-postgres: untyped text parameters, named statements, error fields and a pool.
const { Client, Pool } = require('pg');
const { rejects, same, scenario, url } = require('./checks');

scenario(async () => {
  const db = new Client({ connectionString: url, application_name: 'shop' });
  await db.connect();
  same((await db.query('SHOW application_name')).rows, [{ application_name: 'shop' }]);
  await db.query(`CREATE TABLE post (
    id serial PRIMARY KEY, slug text UNIQUE, views bigint DEFAULT 0, price numeric(6,2), draft boolean,
    tags text[], meta jsonb, body bytea, at timestamptz)`);
  const post = {
    slug: 'zoë', price: '1.50', draft: false, tags: ['a b', 'c"d'], meta: { by: { name: 'Ann' } },
    body: Buffer.from([0, 255, 92]), at: new Date('2024-02-29T01:02:03.456Z'),
  };
  const added = await db.query(
    `INSERT INTO post (${Object.keys(post)}) VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING *`, Object.values(post));
  same([added.command, added.rowCount, added.rows], ['INSERT', 1, [{ id: 1, views: '0', ...post }]]);
  same(added.fields.map((field) => field.dataTypeID), [23, 25, 20, 1700, 16, 1009, 3802, 17, 1184]);

  const visit = {
    name: 'visit', values: ['zoë'],
    text: 'INSERT INTO post (slug) VALUES ($1) ON CONFLICT (slug) DO UPDATE SET views = post.views + 1 RETURNING views',
  };
  for (const views of ['1', '2', '3']) same((await db.query(visit)).rows, [{ views }]);
  const found = await db.query(
    `SELECT meta->'by'->>'name' AS name, json_agg(json_build_object('id', id)) AS posts FROM post
     WHERE meta @> $1 AND $2 = ANY(tags) AND slug ILIKE $3 GROUP BY 1`, [{ by: {} }, 'a b', 'ZO%']);
  same(found.rows, [{ name: 'Ann', posts: [{ id: 1 }] }]);
  same((await db.query('SELECT 1 AS a; SELECT 2.5')).map((r) => r.rows), [[{ a: 1 }], [{ '?column?': '2.5' }]]);
  same((await db.query('')).command, null);
  await rejects(db.query('INSERT INTO post (slug) VALUES ($1)', ['zoë']), {
    severity: 'ERROR', code: '23505', table: 'post', constraint: 'post_slug_key',
    detail: 'Key (slug)=(zoë) already exists.',
  });

  const pool = new Pool({ connectionString: url, max: 4 });
  await db.query('BEGIN');
  await db.query('UPDATE post SET views = 100');
  same((await pool.query('SELECT views FROM post')).rows, [{ views: '3' }]);
  await rejects(pool.query('SELECT id FROM post FOR UPDATE NOWAIT'), { code: '55P03' });
  await db.query('COMMIT');
  await Promise.all(Array.from({ length: 40 }, () => pool.query(visit)));
  same((await db.query('SELECT views FROM post')).rows, [{ views: '140' }]);
  await Promise.all([pool.end(), db.end()]);
});
