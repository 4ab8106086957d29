//! Databases, schemas, roles, settings and sessions, and the few things that every server has.

use twill_catalog::{IndexMethod, Object, ObjectId, Role, RoleAttribute, Securable};
use twill_types::{Result, Value};

use super::collations::provider_of;
use super::output::{Output, array, rows};
use super::procedures::INTERNAL_LANGUAGE;
use super::scope::{CATALOG_SCHEMA, SYSTEM_SCHEMAS, Scope, class_id};
use crate::operator_class::OPERATOR_CLASSES;

const UTF8: i32 = 6;
const DEFAULT_TABLESPACE: ObjectId = 1663;

fn assignments<'a>(settings: impl IntoIterator<Item = (&'a String, &'a String)>) -> Option<String> {
    let all: Vec<_> = settings.into_iter().map(|(name, value)| format!("{name}={value}")).collect();
    (!all.is_empty()).then(|| array(all))
}

fn role_settings(role: &Role, database: Option<ObjectId>) -> Option<String> {
    assignments(
        role.settings.iter().filter(|own| own.database == database).map(|own| (&own.name, &own.value)),
    )
}

impl Scope<'_> {
    pub fn server_relation(&self, name: &str, out: &mut Output) -> Result<()> {
        let catalog = self.catalog;
        let databases = || catalog.children(Object::DATABASES);
        match name {
            "pg_namespace" => {
                rows!(out, (id, name) in SYSTEM_SCHEMAS => { oid: id, nspname: name, nspowner: Role::BOOTSTRAP });
                rows!(out, schema in catalog.children(self.database()) => {
                    oid: schema.id(), nspname: schema.name(), nspowner: catalog.owner(schema.id()), nspacl: self.acl(schema.id()),
                });
            }
            "pg_database" => {
                rows!(out, (database, locale) in databases().map(|own| (own, catalog.default_collation(own.id()).get())) => {
                    oid: database.id(),
                    datname: database.name(),
                    datdba: catalog.owner(database.id()),
                    encoding: UTF8,
                    datlocprovider: provider_of(locale),
                    datallowconn: true,
                    datconnlimit: catalog.access(database.id()).and_then(|access| access.connection_limit).map_or(-1, i64::from),
                    dattablespace: DEFAULT_TABLESPACE,
                    datcollate: if provider_of(locale) == "c" { &locale.locale } else { "C.UTF-8" },
                    datctype: if provider_of(locale) == "c" { &locale.locale } else { "C.UTF-8" },
                    datlocale: (provider_of(locale) != "c").then_some(&locale.locale),
                    datacl: self.acl(database.id()),
                })
            }
            "pg_shdescription" => {
                let comments = databases().filter_map(|object| {
                    if let Object::Database(own) = object {
                        Some((own.id, own.comment.as_ref()?))
                    } else {
                        None
                    }
                });
                rows!(out, (id, text) in comments => { objoid: id, classoid: class_id("pg_database"), description: text });
                let comments = catalog.roles().filter_map(|role| Some((role.id, role.comment.as_ref()?)));
                rows!(out, (id, text) in comments => { objoid: id, classoid: class_id("pg_authid"), description: text });
            }
            "pg_authid" => {
                return Err(twill_types::Error::unsupported("reading passwords from pg_authid")
                    .hint("Read pg_roles, or give pg_dumpall --no-role-passwords."));
            }
            "pg_roles" => rows!(out, role in catalog.roles() => {
                oid: role.id,
                rolname: &role.name,
                rolsuper: role.has(RoleAttribute::Superuser),
                rolinherit: role.has(RoleAttribute::Inherit),
                rolcreaterole: role.has(RoleAttribute::CreateRole),
                rolcreatedb: role.has(RoleAttribute::CreateDatabase),
                rolcanlogin: role.has(RoleAttribute::Login),
                rolreplication: role.has(RoleAttribute::Replication),
                rolbypassrls: role.has(RoleAttribute::BypassRowSecurity),
                rolconnlimit: role.connection_limit.map_or(-1, i64::from),
                rolpassword: "********",
                rolvaliduntil: role.valid_until,
                rolconfig: role_settings(role, None),
            }),
            "pg_auth_members" => {
                rows!(out, ((role, link), id) in catalog.roles().flat_map(|role| role.member_of.iter().map(move |link| (role, link))).zip(1_u64..) => {
                    oid: id, roleid: link.role, member: role.id, grantor: link.grantor,
                    admin_option: link.admin, inherit_option: link.inherit, set_option: link.set,
                })
            }
            "pg_db_role_setting" => {
                let of_databases = databases().map(|own| {
                    (
                        own.id(),
                        0,
                        catalog
                            .access(own.id())
                            .and_then(|access| assignments(access.settings.iter().map(|(a, b)| (a, b)))),
                    )
                });
                let of_roles = catalog.roles().flat_map(|role| {
                    databases()
                        .map(|own| Some(own.id()))
                        .chain([None])
                        .map(|database| (database.unwrap_or(0), role.id, role_settings(role, database)))
                });
                rows!(out, (database, role, config) in of_databases.chain(of_roles).filter(|(.., config)| config.is_some()) => {
                    setdatabase: database, setrole: role, setconfig: config.clone(),
                });
            }
            "pg_default_acl" => {
                let all = catalog
                    .roles()
                    .flat_map(|role| role.default_grants.iter().map(move |grants| (role, grants)));
                rows!(out, ((role, grants), id) in all.filter(|(_, grants)| grants.database == self.database()).zip(1_u64 << 30..) => {
                    oid: id,
                    defaclrole: role.id,
                    defaclnamespace: grants.schema.unwrap_or(0),
                    defaclobjtype: match grants.kind {
                        Securable::Sequence => "S",
                        Securable::Function => "f",
                        Securable::Type => "T",
                        Securable::Schema => "n",
                        _ => "r",
                    },
                    defaclacl: self.acl_text(&grants.acl),
                });
            }
            "pg_prepared_statements" => {
                let named = self.state.named.borrow();
                let types = |types: &mut dyn Iterator<Item = twill_types::Type>| {
                    Value::array(types.map(|ty| Value::Int(ty.oid().into())).collect())
                };
                rows!(out, (name, own) in named.iter().filter(|(name, _)| !name.is_empty()) => {
                    name: name,
                    statement: own.shown.get(),
                    parameter_types: types(&mut own.parameters().iter().copied()),
                    result_types: own.columns().map(|columns| types(&mut columns.iter().map(|column| column.ty))),
                })
            }
            "pg_cursors" => {
                let cursors = self.state.cursors.borrow();
                rows!(out, (name, own) in cursors.iter() => {
                    name: name,
                    is_holdable: own.hold,
                    is_binary: own.is_binary,
                    is_scrollable: own.scroll != Some(false),
                })
            }
            "pg_am" => {
                let methods = IndexMethod::ALL.into_iter().map(|(_, name, id)| (id, name, "i"));
                rows!(out, (id, name, kind) in methods.chain([(2, "heap", "t")]) => { oid: id, amname: name, amtype: kind })
            }
            "pg_opclass" => rows!(out, class in OPERATOR_CLASSES.iter() => {
                oid: class.id, opcmethod: class.method.oid(), opcname: class.name.as_str(), opcnamespace: CATALOG_SCHEMA,
                opcowner: Role::BOOTSTRAP, opcintype: class.input, opcdefault: class.is_default,
            }),
            "pg_language" => {
                rows!(out, id in [INTERNAL_LANGUAGE] => { oid: id, lanname: "internal", lanowner: Role::BOOTSTRAP })
            }
            "pg_tablespace" => {
                rows!(out, id in [DEFAULT_TABLESPACE] => { oid: id, spcname: "pg_default", spcowner: Role::BOOTSTRAP })
            }
            _ => {}
        }
        Ok(())
    }
}
