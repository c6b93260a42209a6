-- Runs once, on an empty volume. Neither role is a superuser, or can reach the other's data.
\getenv temporal_password TEMPORAL_DB_PASSWORD
\getenv app_password APP_DB_PASSWORD

CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;

CREATE ROLE app LOGIN PASSWORD :'app_password';
CREATE DATABASE app OWNER app;

REVOKE ALL ON DATABASE temporal, temporal_visibility, app FROM PUBLIC;
