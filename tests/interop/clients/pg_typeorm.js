// TypeORM makes a schema from entities, finds nothing left to change, migrates it, and works with the rows.
const assert = require('node:assert/strict');
const { ArrayContains, DataSource, EntitySchema, ILike, In, JsonContains } = require('typeorm');
const { scenario, url } = require('./checks');

const author = {
  name: 'Author',
  columns: {
    id: { type: 'uuid', primary: true, generated: 'uuid' },
    name: { type: 'varchar', length: 40, unique: true, comment: 'Pen name' },
    role: { type: 'enum', enum: ['reader', 'writer'], default: 'reader' },
    tags: { type: 'text', array: true, default: '{}' },
    settings: { type: 'jsonb', default: {} },
    created: { type: 'timestamptz', createDate: true },
    removed: { type: 'timestamptz', deleteDate: true, nullable: true },
    version: { type: 'int', version: true },
  },
  relations: { books: { type: 'one-to-many', target: 'Book', inverseSide: 'author', cascade: true } },
};
const book = {
  name: 'Book',
  columns: {
    id: { type: 'int', primary: true, generated: 'increment' },
    title: { type: 'text' },
    price: { type: 'numeric', precision: 8, scale: 2, default: 0 },
    doubled: { type: 'numeric', generatedType: 'STORED', asExpression: 'price * 2', insert: false, update: false },
    opens: { type: 'time with time zone', nullable: true },
  },
  indices: [{ name: 'by_title', columns: ['title'], where: 'price > 0' }],
  checks: [{ name: 'priced', expression: 'price >= 0' }],
  relations: {
    author: { type: 'many-to-one', target: 'Author', onDelete: 'CASCADE', inverseSide: 'books' },
    fans: { type: 'many-to-many', target: 'Author', joinTable: true },
  },
};

async function synchronized() {
  const entities = [author, book].map((options) => new EntitySchema(options));
  const db = await new DataSource({ type: 'postgres', url, entities }).initialize();
  await db.synchronize();
  const left = await db.driver.createSchemaBuilder().log();
  assert.deepEqual(left.upQueries.map((each) => each.query), []);
  return db;
}

async function main() {
  let db = await synchronized();
  const [authors, books] = ['Author', 'Book'].map((name) => db.getRepository(name));
  const ann = await authors.save({ name: 'Ann', tags: ['a'], settings: { dark: true }, books: [{ title: 'One', price: 3.5 }] });
  const bob = await authors.save({ name: 'Bob', role: 'writer', books: [{ title: 'Two', opens: '09:30+02' }] });
  await books.save({ id: ann.books[0].id, fans: [ann, bob] });
  const found = await authors.findOneOrFail({
    where: { name: ILike('a%'), tags: ArrayContains(['a']), settings: JsonContains({ dark: true }), role: In(['reader']) },
    relations: { books: { fans: true } },
  });
  assert.deepEqual([found.books[0].doubled, found.books[0].fans.length], ['7.00', 2]);
  const [page, count] = await authors.findAndCount({ relations: { books: true }, order: { name: 'DESC' }, take: 1 });
  assert.deepEqual([page[0].books[0].opens, count], ['09:30:00+02', 2]);
  await authors.upsert({ name: 'Ann', role: 'writer' }, ['name']);
  await assert.rejects(authors.insert({ name: 'Bob' }), { code: '23505' });
  await db.transaction('REPEATABLE READ', async (manager) => {
    await manager.findOneOrFail('Author', { where: { id: bob.id }, lock: { mode: 'pessimistic_write', onLocked: 'skip_locked' } });
    await manager.softDelete('Author', bob.id);
  });
  assert.equal(await authors.countBy({ role: 'writer' }), 1);
  await db.destroy();

  author.columns.role.enum = ['reader', 'writer', 'editor'];
  author.columns.age = { type: 'smallint', default: 30 };
  book.columns.title.nullable = true;
  db = await synchronized();
  assert.deepEqual(await db.query('SELECT DISTINCT role, age FROM author'), [{ role: 'writer', age: 30 }]);
  await db.dropDatabase();
  assert.deepEqual(await db.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"), []);
  await db.destroy();
}

scenario(main);
