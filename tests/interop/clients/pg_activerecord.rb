# A Rails application's life: migrations, the schema dump and its reload, and the models' everyday work.
require "active_record"
require "stringio"

def same(got, want)
  raise "got #{got.inspect}, want #{want.inspect}" unless got == want
end

def raises(kind)
  yield
rescue kind
  nil
else
  raise "no #{kind} was raised"
end

def schema_dump
  ActiveRecord::SchemaDumper.dump(ActiveRecord::Base.connection, StringIO.new).string
end

ActiveRecord::Base.establish_connection(ENV.fetch("URL"))
ActiveRecord::Migration.verbose = false
db = ActiveRecord::Base.connection

class Start < ActiveRecord::Migration[6.1]
  def change
    enable_extension "pgcrypto"
    create_table :authors, id: :uuid, comment: "People" do |t|
      t.string :name, null: false, limit: 40, index: { unique: true }, collation: "en-x-icu"
      t.string :tags, array: true, default: []
      t.jsonb :settings, null: false, default: {}
      t.inet :last_address
      t.interval :patience
      t.integer :lock_version, null: false, default: 0
      t.integer :books_count, null: false, default: 0
      t.timestamps
    end
    create_table :books do |t|
      t.references :author, type: :uuid, null: false, foreign_key: { on_delete: :cascade }
      t.text :title, comment: "As printed"
      t.decimal :price, precision: 8, scale: 2, default: 0
      t.daterange :in_print
      t.binary :cover
      t.bit :flags, limit: 4
      t.boolean :out, default: false
      t.check_constraint "price >= 0", name: "priced"
    end
    add_index :authors, :settings, using: :gin
    add_index :books, "lower(title)", name: "by_title", where: "out"
    add_index :books, %i[price id], order: { price: :desc }
  end
end

class Evolve < ActiveRecord::Migration[6.1]
  disable_ddl_transaction!

  def change
    add_column :books, :isbn, :string
    add_index :books, :isbn, unique: true, algorithm: :concurrently
    rename_column :books, :cover, :picture
    change_column_default :books, :out, from: false, to: true
    change_column_null :books, :title, false, "Untitled"
    create_table(:notes) { |t| t.string :body }
    rename_table :notes, :remarks
  end
end

class Author < ActiveRecord::Base
  has_many :books
  attribute :patience, :interval
end

class Book < ActiveRecord::Base
  belongs_to :author, counter_cache: true
end

raise "no migration lock" unless db.get_advisory_lock(42)
Start.migrate(:up)
Evolve.migrate(:up)
same db.release_advisory_lock(42), true

ann = Author.create!(name: "ann", tags: %w[a b], settings: { theme: "dark" }, last_address: "10.0.0.1", patience: 90.minutes)
bob = Author.create!(name: "Bob")
season = Date.new(2024, 1, 1)...Date.new(2024, 4, 1)
book = ann.books.create!(title: "One", price: "10.50", in_print: season, picture: "\x00\xFF".b, flags: "0101", isbn: "1")
same [book.reload.in_print, book.picture, book.flags, book.price], [season, "\x00\xFF".b, "0101", BigDecimal("10.5")]
same [ann.reload.patience, ann.last_address.to_s, ann.books_count], [90.minutes, "10.0.0.1", 1]
same Author.order(:name).pluck(:name), %w[ann Bob]
same Author.where("settings @> ?", { theme: "dark" }.to_json).where("? = ANY (tags)", "b").ids, [ann.id]
Book.upsert_all([{ isbn: "1", title: "First", author_id: ann.id }, { isbn: "2", title: "Two", author_id: bob.id }], unique_by: :isbn)
same Author.joins(:books).group(:name).sum(:price), { "ann" => 10.5, "Bob" => 0 }
same Author.eager_load(:books).order("books.title").limit(1).map { |own| own.books.map(&:title) }, [["First"]]
raises(ActiveRecord::RecordNotUnique) { Author.create!(name: "Bob") }
raises(ActiveRecord::ValueTooLong) { Author.create!(name: "x" * 41) }
raises(ActiveRecord::InvalidForeignKey) { book.update_column(:author_id, SecureRandom.uuid) }
stale = Author.find(bob.id)
bob.with_lock { bob.update!(tags: ["c"]) }
raises(ActiveRecord::StaleObjectError) { stale.update!(tags: ["d"]) }
Author.transaction(isolation: :serializable) do
  Author.transaction(requires_new: true) do
    bob.delete
    raise ActiveRecord::Rollback
  end
end
same Book.in_batches(of: 1).map(&:count), [1, 1]

# Fixtures load in any order, with foreign keys off.
late = SecureRandom.uuid
db.insert_fixtures_set({ "books" => [{ "id" => 7, "title" => "Early", "author_id" => late }],
                         "authors" => [{ "id" => late, "name" => "Late", "created_at" => Time.now, "updated_at" => Time.now }] }, %w[books authors])
db.reset_pk_sequence!("books")
same Author.find(late).books.create!(title: "Next").id, 8

dumped = schema_dump
['collation: "en-x-icu"', "using: :gin", 'order: { price: :desc }', '"lower(title)"', 'comment: "As printed"',
 'on_delete: :cascade', 'name: "priced"', 'default: -> { "gen_random_uuid()" }', 'create_table "remarks", force'].each do |part|
  raise "#{part} is missing from\n#{dumped}" unless dumped.include?(part)
end
db.truncate_tables("books", "authors")
Evolve.migrate(:down)
Start.migrate(:down)
same db.tables, []
eval(dumped)
same schema_dump, dumped
