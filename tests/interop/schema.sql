-- One of each kind of object that a dump must carry.
CREATE SCHEMA shop;
CREATE TYPE shop.state AS ENUM ('new', 'it''s');
CREATE TYPE pair AS (n int, states shop.state[]);
CREATE DOMAIN shop.code AS varchar(5) DEFAULT 'new' NOT NULL CHECK (VALUE <> 'new'::shop.state::text || '!');
CREATE TABLE coded (code shop.code, during daterange, host inet, doc jsonb);
CREATE VIEW recoded AS SELECT host(host)::shop.code AS code FROM coded;
CREATE TABLE shop.author (id serial PRIMARY KEY, name varchar(40) NOT NULL UNIQUE, state shop.state DEFAULT 'new',
  score numeric(5,2) DEFAULT 1.5 CHECK (score BETWEEN 0 AND 100), extra pair);
CREATE TABLE book (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, title text CHECK (title NOT IN ('', '?')),
  author int REFERENCES shop.author ON DELETE CASCADE, size int GENERATED ALWAYS AS (length(title)) STORED);
CREATE INDEX ON book (lower(title)) WHERE author IS NOT NULL;
CREATE VIEW titles AS SELECT title, name FROM book JOIN shop.author a ON a.id = author WHERE state = 'new'::shop.state;
CREATE VIEW shouting AS SELECT title FROM book WHERE title = upper(title) WITH LOCAL CHECK OPTION;
CREATE TABLE days (day date NOT NULL, n int CHECK (n > 0)) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF days FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE other PARTITION OF days DEFAULT;
COMMENT ON COLUMN book.title IS 'as printed';
INSERT INTO shop.author (name, extra) VALUES ('Ann', (1, '{new}')), ('Bo', NULL);
INSERT INTO book (author, title) VALUES (1, E'tab\there'), (2, 'two');
INSERT INTO days VALUES ('2020-05-05', 1), ('2022-01-01', 2);
ALTER TABLE shop.author RENAME name TO pen_name;
