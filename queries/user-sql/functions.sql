-- Every function, what it is an alias of, and whether it might reach beyond the statement's own rows.
SELECT
    lower(f.name) AS name,
    lower(if(alias_to = '', f.name, alias_to)) AS target,
    toString(origin) != 'System' OR match(f.name, '^(dict|ai[A-Z]|__)') OR (NOT is_aggregate AND categories IN
        ('Other', 'AI', 'Dictionary', 'Embedded Dictionary', 'Introspection', 'Machine Learning')) AS is_suspect
FROM system.functions AS f
