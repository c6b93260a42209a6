-- An issue tracker that serves many tenants. Its tables are in the schema `tracker`.

CREATE SCHEMA tracker;
SET search_path TO tracker;

CREATE TABLE project (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    tenant_id uuid NOT NULL DEFAULT current_setting('app.tenant')::uuid,
    name text NOT NULL,
    position integer NOT NULL,
    open_tickets integer NOT NULL DEFAULT 0,
    UNIQUE (tenant_id, position) DEFERRABLE INITIALLY DEFERRED
);

CREATE TABLE member (
    tenant_id uuid DEFAULT current_setting('app.tenant')::uuid,
    user_id uuid,
    credit numeric(12, 2) NOT NULL CHECK (credit >= 0),
    PRIMARY KEY (tenant_id, user_id)
);

CREATE TYPE status AS ENUM ('open', 'closed');

CREATE TABLE ticket (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    tenant_id uuid NOT NULL DEFAULT current_setting('app.tenant')::uuid,
    legacy_number integer,
    project_id uuid NOT NULL REFERENCES project ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    parent_id uuid REFERENCES ticket ON DELETE SET NULL,
    assignee_id uuid,
    title varchar(80) NOT NULL,
    status status NOT NULL DEFAULT 'open',
    estimate numeric(12, 2) NOT NULL DEFAULT 0,
    labels text[] NOT NULL DEFAULT '{}',
    fields jsonb NOT NULL DEFAULT '{}',
    version integer NOT NULL DEFAULT 1,
    updated_at timestamptz NOT NULL DEFAULT now(),
    deleted_at timestamptz,
    FOREIGN KEY (tenant_id, assignee_id) REFERENCES member DEFERRABLE
);
ALTER TABLE ticket DROP COLUMN legacy_number;
CREATE INDEX ON ticket (project_id);
CREATE INDEX ON ticket (parent_id);

CREATE TABLE usage (
    tenant_id uuid DEFAULT current_setting('app.tenant')::uuid,
    day date,
    meter text,
    quantity bigint NOT NULL,
    PRIMARY KEY (tenant_id, day, meter)
) PARTITION BY RANGE (day);
CREATE TABLE usage_2026 PARTITION OF usage FOR VALUES FROM ('2026-01-01') TO ('2027-01-01');
CREATE TABLE usage_other PARTITION OF usage DEFAULT;

CREATE TABLE audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id uuid NOT NULL,
    ticket_id uuid NOT NULL,
    verb text NOT NULL,
    region text NOT NULL DEFAULT current_setting('app.region'),
    former jsonb
);

CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.updated_at = now();  -- set the time
    RETURN NEW;
END $$;
CREATE TRIGGER stamp BEFORE UPDATE ON ticket FOR EACH ROW EXECUTE FUNCTION stamp();

CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit (tenant_id, ticket_id, verb, former)
    VALUES (coalesce(NEW.tenant_id, OLD.tenant_id), coalesce(NEW.id, OLD.id),
            CASE TG_OP WHEN 'INSERT' THEN 'create' ELSE lower(TG_OP) END, to_jsonb(OLD));
    RETURN NULL;
END $$;
CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON ticket
    FOR EACH ROW EXECUTE FUNCTION audit();

CREATE FUNCTION count_open() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.status = 'open' AND OLD.deleted_at IS NULL THEN
        UPDATE project SET open_tickets = open_tickets - 1 WHERE id = OLD.project_id;
    END IF;
    IF NEW.status = 'open' AND NEW.deleted_at IS NULL THEN
        UPDATE project SET open_tickets = open_tickets + 1 WHERE id = NEW.project_id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER count_open AFTER INSERT OR DELETE OR UPDATE OF status, deleted_at, project_id
    ON ticket FOR EACH ROW EXECUTE FUNCTION count_open();

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{project, member, ticket, usage, audit}'::text[] LOOP
        EXECUTE 'ALTER TABLE ' || name || ' ENABLE ROW LEVEL SECURITY';
        EXECUTE 'CREATE POLICY own_tenant ON ' || name
            || $policy$ USING (tenant_id = nullif(current_setting('app.tenant', true), '')::uuid)$policy$;
    END LOOP;
END $$;
