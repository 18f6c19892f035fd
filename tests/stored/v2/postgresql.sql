SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.qmon_closed_rows (
    id bigint NOT NULL,
    delivery_id bigint NOT NULL,
    enqueued_at bigint,
    ready_at bigint,
    follows bigint,
    run_id bigint,
    process_id bigint,
    started_at bigint,
    finished_at bigint,
    duration_us bigint,
    cpu_us bigint,
    peak_rss_bytes bigint,
    peak_rss_growth_bytes bigint,
    silent_since bigint,
    broker_id bigint NOT NULL,
    published_at bigint,
    missing_since bigint,
    time_limit_us bigint,
    attempt_id bigint NOT NULL,
    retried_from_id bigint,
    changed_at bigint NOT NULL,
    prior_runs integer NOT NULL,
    pid integer,
    attempt integer NOT NULL,
    releases integer NOT NULL,
    place smallint NOT NULL,
    clock_checked boolean NOT NULL,
    delayed boolean NOT NULL,
    vanished boolean NOT NULL,
    hidden boolean NOT NULL,
    enqueue_seen boolean NOT NULL,
    redelivered boolean NOT NULL,
    start_seen boolean NOT NULL,
    rejected boolean NOT NULL,
    has_details boolean NOT NULL,
    repeated boolean NOT NULL,
    superseded boolean NOT NULL,
    status character varying(16) NOT NULL,
    verdict character varying(16),
    job_id character varying(200) NOT NULL COLLATE pg_catalog."C",
    actor_name character varying(200) NOT NULL COLLATE pg_catalog."C",
    queue_name character varying(200) NOT NULL COLLATE pg_catalog."C",
    parent_job_id character varying(200),
    broker_message_id character varying(200),
    host character varying(200),
    exception_class character varying(200),
    display_name text,
    tags text,
    batch_id character varying(200),
    probe boolean DEFAULT false NOT NULL,
    raised_in character varying(200),
    error_group character varying(8),
    resolved_at bigint,
    cancel_requested_at bigint,
    withdrawn boolean DEFAULT false NOT NULL
);
CREATE TABLE public.qmon_details (
    id bigint NOT NULL,
    arguments text,
    arguments_whole boolean NOT NULL,
    exception_message text,
    traceback text,
    options text
);
CREATE TABLE public.qmon_locks (
    id bigint NOT NULL
);
CREATE TABLE public.qmon_migrations (
    id integer NOT NULL,
    name character varying(255) NOT NULL,
    applied timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.qmon_migrations_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.qmon_migrations_id_seq OWNED BY public.qmon_migrations.id;
CREATE TABLE public.qmon_notes (
    id bigint NOT NULL,
    kind character varying(32) NOT NULL,
    name character varying(200) NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.qmon_open_rows (
    id bigint NOT NULL,
    delivery_id bigint NOT NULL,
    enqueued_at bigint,
    ready_at bigint,
    follows bigint,
    run_id bigint,
    process_id bigint,
    started_at bigint,
    finished_at bigint,
    duration_us bigint,
    cpu_us bigint,
    peak_rss_bytes bigint,
    peak_rss_growth_bytes bigint,
    silent_since bigint,
    broker_id bigint NOT NULL,
    published_at bigint,
    missing_since bigint,
    time_limit_us bigint,
    attempt_id bigint NOT NULL,
    retried_from_id bigint,
    changed_at bigint NOT NULL,
    prior_runs integer NOT NULL,
    pid integer,
    attempt integer NOT NULL,
    releases integer NOT NULL,
    place smallint NOT NULL,
    clock_checked boolean NOT NULL,
    delayed boolean NOT NULL,
    vanished boolean NOT NULL,
    hidden boolean NOT NULL,
    enqueue_seen boolean NOT NULL,
    redelivered boolean NOT NULL,
    start_seen boolean NOT NULL,
    rejected boolean NOT NULL,
    has_details boolean NOT NULL,
    repeated boolean NOT NULL,
    superseded boolean NOT NULL,
    status character varying(16) NOT NULL,
    verdict character varying(16),
    job_id character varying(200) NOT NULL COLLATE pg_catalog."C",
    actor_name character varying(200) NOT NULL COLLATE pg_catalog."C",
    queue_name character varying(200) NOT NULL COLLATE pg_catalog."C",
    parent_job_id character varying(200),
    broker_message_id character varying(200),
    host character varying(200),
    exception_class character varying(200),
    display_name text,
    tags text,
    batch_id character varying(200),
    probe boolean DEFAULT false NOT NULL,
    raised_in character varying(200),
    error_group character varying(8),
    resolved_at bigint,
    cancel_requested_at bigint,
    withdrawn boolean DEFAULT false NOT NULL
);
CREATE TABLE public.qmon_rollups (
    id bigint NOT NULL,
    span bigint NOT NULL,
    starts_at bigint NOT NULL,
    queue_name character varying(200) NOT NULL COLLATE pg_catalog."C",
    actor_name character varying(200) NOT NULL COLLATE pg_catalog."C",
    host character varying(200) NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL
);
CREATE TABLE public.qmon_totals (
    id bigint NOT NULL,
    value bigint NOT NULL,
    peak bigint NOT NULL,
    metric character varying(32) NOT NULL,
    queue_name character varying(200) NOT NULL COLLATE pg_catalog."C",
    actor_name character varying(200) NOT NULL COLLATE pg_catalog."C",
    label character varying(32) NOT NULL
);
ALTER TABLE ONLY public.qmon_migrations ALTER COLUMN id SET DEFAULT nextval('public.qmon_migrations_id_seq'::regclass);
INSERT INTO public.qmon_closed_rows VALUES
	(3142536818915993144, 3142536818915993144, 1700006400000000, 1700006400000000, NULL, 3142536818915993145, 1, 1700006401000000, 1700006402000000, 1000000, 500000, NULL, NULL, NULL, 4611686018427387905, NULL, NULL, NULL, 3142536818915993144, NULL, 1700006402000000, 0, 100, 1, 0, 0, true, false, false, false, true, false, true, false, true, false, false, 'failed', 'failed', 'retried', 'work', 'default', 'parent', NULL, 'host', 'ValueError', 'Nightly sync', 'one
two', 'batch', false, 'shop/tasks.py:42 in sync', 'e05b07cf', NULL, NULL, false),
	(3142536818915993146, 3142536818915993146, 1700006402000000, 1700006402000000, 3142536818915993145, 3142536818915993154, 1, 1700006403000000, 1700006404000000, 1000000, 500000, NULL, NULL, NULL, 4611686018427387905, NULL, NULL, NULL, 3142536818915993146, 3142536818915993144, 1700006404000000, 1, 100, 2, 0, 0, true, false, false, false, true, false, true, false, false, false, false, 'completed', 'completed', 'retried', 'work', 'default', NULL, NULL, 'host', NULL, NULL, NULL, 'batch', false, NULL, NULL, NULL, NULL, false),
	(3142536818915993147, 3142536818915993147, 1700006400000000, 1700006400000000, NULL, 3142536818915993148, 1, 1700006401000000, 1700006402000000, NULL, NULL, NULL, NULL, NULL, 4611686018427387905, NULL, NULL, NULL, 3142536818915993147, NULL, 1700006402000000, 0, 100, 1, 0, 0, true, false, false, false, true, false, false, false, false, false, false, 'released', 'released', 'released', 'work', 'default', NULL, NULL, 'host', NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, false),
	(3142536818915993153, 3142536818915993153, 1700006400000000, 1700006400000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4611686018427387905, 1700006400000000, 1700006409000000, NULL, 3142536818915993153, NULL, 1700006409000000, 0, NULL, 1, 0, 0, true, false, true, false, true, false, false, false, false, false, false, 'cancelled', NULL, 'purged', 'work', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, false),
	(3142536818915993158, 3142536818915993158, 1700006400000000, 1700006400000000, NULL, 3142536818915993159, 1, 1700006403000000, 1700006403000000, NULL, NULL, NULL, NULL, NULL, 4611686018427387905, NULL, NULL, NULL, 3142536818915993158, NULL, 1700006403000000, 0, 100, 1, 0, 0, true, false, false, false, true, false, false, false, false, false, false, 'cancelled', 'cancelled', 'dropped', 'work', 'default', NULL, NULL, 'host', NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, false);
INSERT INTO public.qmon_details VALUES
	(3142536818915993144, '{"args":["Zoë 😀"],"kwargs":{"password":"***"}}', false, 'it''s broken', 'Traceback
ValueError: it''s broken
', NULL),
	(3142536818915993155, '{"args":[1],"kwargs":{}}', true, NULL, NULL, '{"time_limit":5}');
INSERT INTO public.qmon_locks VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10), (11), (12), (13), (14), (15), (16), (17), (18), (19), (20), (21), (22), (23), (24), (25), (26), (27), (28), (29), (30), (31), (32), (33), (34), (35), (36), (37), (38), (39), (40), (41), (42), (43), (44), (45), (46), (47), (48), (49), (50), (51), (52), (53), (54), (55), (56), (57), (58), (59), (60), (61), (62), (63), (64), (65), (66), (67), (68), (69), (70), (71), (72), (73), (74), (75), (76), (77), (78), (79), (80), (81), (82), (83), (84), (85), (86), (87), (88), (89), (90), (91), (92), (93), (94), (95), (96), (97), (98), (99), (100), (101), (102), (103), (104), (105), (106), (107), (108), (109), (110), (111), (112), (113), (114), (115), (116), (117), (118), (119), (120), (121), (122), (123), (124), (125), (126), (127), (128), (129), (130), (131), (132), (133), (134), (135), (136), (137), (138), (139), (140), (141), (142), (143), (144), (145), (146), (147), (148), (149), (150), (151), (152), (153), (154), (155), (156), (157), (158), (159), (160), (161), (162), (163), (164), (165), (166), (167), (168), (169), (170), (171), (172), (173), (174), (175), (176), (177), (178), (179), (180), (181), (182), (183), (184), (185), (186), (187), (188), (189), (190), (191), (192), (193), (194), (195), (196), (197), (198), (199), (200), (201), (202), (203), (204), (205), (206), (207), (208), (209), (210), (211), (212), (213), (214), (215), (216), (217), (218), (219), (220), (221), (222), (223), (224), (225), (226), (227), (228), (229), (230), (231), (232), (233), (234), (235), (236), (237), (238), (239), (240), (241), (242), (243), (244), (245), (246), (247), (248), (249), (250), (251), (252), (253), (254), (255);
INSERT INTO public.qmon_migrations VALUES
	(1, '0001_initial', '2027-01-02 16:36:18.111407'),
	(2, '0002_batches_and_probes', '2027-01-02 16:36:18.192895'),
	(3, '0003_searches_and_repairs', '2027-01-02 16:36:18.350135');
INSERT INTO public.qmon_notes VALUES
	(5105584889730019675, 'names', '', '[["default","work"]]'),
	(489455876462349542, 'batch', 'batch', '{"id":"batch","name":null,"created_at":null,"on_complete":null,"total":null,"interrupted":false,"seen":1,"done":1,"failed":0,"changed_at":1798907778361332,"finished_at":null,"marks":[[1798907778361332,0]]}'),
	(614798884136547264, 'pools', '', '[[1700006400000000,"standard","threshold",300.0]]');
INSERT INTO public.qmon_open_rows VALUES
	(3142536818915993149, 3142536818915993149, 1700006402000000, 1700006402000000, 3142536818915993148, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4611686018427387905, 1700006402000000, NULL, NULL, 3142536818915993147, NULL, 1700006402000000, 1, NULL, 2, 1, 1, true, false, false, false, true, false, false, false, false, false, false, 'queued', NULL, 'released', 'work', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, false),
	(3142536818915993150, 3142536818915993150, 1700006400000000, 1700006400000000, NULL, 3142536818915993151, 1, 1700006401000000, NULL, NULL, NULL, NULL, NULL, 1700006402000000, 4611686018427387905, NULL, NULL, NULL, 3142536818915993150, NULL, 1700006401000000, 0, 100, 1, 0, 0, true, false, false, false, true, false, true, false, false, false, false, 'timeout', NULL, 'silent', 'work', 'default', NULL, NULL, 'host', NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, false),
	(3142536818915993152, 3142536818915993152, 1700006400000000, 1700006405000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4611686018427387905, 1700006406000000, NULL, NULL, 3142536818915993152, NULL, 1700006400000000, 0, NULL, 1, 0, 1, true, false, false, false, true, false, false, false, false, false, false, 'queued', NULL, 'promoted', 'work', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, false),
	(3142536818915993155, 3142536818915993155, 1700006400000000, 1700006400000000, NULL, 3142536818915993156, 1, 1700006401000000, NULL, NULL, NULL, NULL, NULL, NULL, 4611686018427387905, NULL, NULL, NULL, 3142536818915993155, NULL, 1700006490000000, 0, 100, 1, 0, 0, true, false, false, false, true, false, true, false, true, false, false, 'timeout', NULL, 'resolved', 'work', 'default', NULL, NULL, 'host', NULL, NULL, NULL, NULL, false, NULL, NULL, 1700006490000000, NULL, false),
	(3142536818915993157, 3142536818915993157, 1700006400000000, 1700006460000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4611686018427387905, 1700006400000000, NULL, NULL, 3142536818915993157, NULL, 1700006402000000, 0, NULL, 1, 0, 2, true, true, false, false, true, false, false, false, false, false, false, 'cancelled', NULL, 'withdrawn', 'work', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, 1700006402000000, true);
INSERT INTO public.qmon_rollups VALUES
	(6535670893384778883, 60000000, 1700006400000000, 'default', 'work', '', '[{"failed":1,"completed":1,"released":1,"cancelled":1},{"179":4},{"179":2},2000000,1000000,2,{"e05b07cf":[1,1700006402000000,1700006402000000,"ValueError","shop/tasks.py:42 in sync","retried"]}]'),
	(3523434294752992113, 3600000000, 1700006400000000, 'default', 'work', '', '[{"failed":1,"completed":1,"released":1,"cancelled":1},{"179":4},{"179":2},2000000,1000000,2,{"e05b07cf":[1,1700006402000000,1700006402000000,"ValueError","shop/tasks.py:42 in sync","retried"]}]'),
	(6283424395629243973, 86400000000, 1700006400000000, 'default', 'work', '', '[{"failed":1,"completed":1,"released":1,"cancelled":1},{"179":4},{"179":2},2000000,1000000,2,{"e05b07cf":[1,1700006402000000,1700006402000000,"ValueError","shop/tasks.py:42 in sync","retried"]}]'),
	(5840900079206499221, 60000000, 1700006400000000, 'default', '', 'host', '[{"failed":1,"completed":1,"released":1,"cancelled":1},{"179":4},{"179":2},2000000,1000000,2,{"e05b07cf":[1,1700006402000000,1700006402000000,"ValueError","shop/tasks.py:42 in sync","retried"]}]'),
	(7700364073652045689, 3600000000, 1700006400000000, 'default', '', 'host', '[{"failed":1,"completed":1,"released":1,"cancelled":1},{"179":4},{"179":2},2000000,1000000,2,{"e05b07cf":[1,1700006402000000,1700006402000000,"ValueError","shop/tasks.py:42 in sync","retried"]}]'),
	(1579610309995253616, 86400000000, 1700006400000000, 'default', '', 'host', '[{"failed":1,"completed":1,"released":1,"cancelled":1},{"179":4},{"179":2},2000000,1000000,2,{"e05b07cf":[1,1700006402000000,1700006402000000,"ValueError","shop/tasks.py:42 in sync","retried"]}]');
INSERT INTO public.qmon_totals VALUES
	(2236501477320125451, 1, 1, 'attempts', 'default', 'work', 'completed'),
	(2343335820569527783, 4, 4, 'starts', 'default', '', ''),
	(2776060708274116222, 2, 2, 'inferred_timeouts', 'default', 'work', ''),
	(3432796416953267417, 1, 1, 'attempts', 'default', 'work', 'failed'),
	(4299026541539098277, 2, 2, 'duration', 'default', 'work', '1'),
	(4636907273056959781, 1, 1, 'releases', 'default', 'work', ''),
	(5648160216320004768, 2000000, 2000000, 'duration', 'default', 'work', 'sum'),
	(5867699400625808942, 2, 2, 'queued', 'default', '', '1:4611686018427387905'),
	(6242914700230755496, 4, 4, 'wait', 'default', '', '1'),
	(6847186257112420339, 1, 1, 'queued', 'default', '', '2:4611686018427387905'),
	(7702268003296015868, 1, 1, 'attempts', 'default', 'work', 'cancelled'),
	(8042284223035066672, 10, 10, 'rows', '', '', ''),
	(9127374653157120430, 4000000, 4000000, 'wait', 'default', '', 'sum');
SELECT pg_catalog.setval('public.qmon_migrations_id_seq', 3, true);
ALTER TABLE ONLY public.qmon_closed_rows
    ADD CONSTRAINT qmon_closed_rows_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.qmon_details
    ADD CONSTRAINT qmon_details_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.qmon_locks
    ADD CONSTRAINT qmon_locks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.qmon_migrations
    ADD CONSTRAINT qmon_migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.qmon_notes
    ADD CONSTRAINT qmon_notes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.qmon_open_rows
    ADD CONSTRAINT qmon_open_rows_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.qmon_rollups
    ADD CONSTRAINT qmon_rollups_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.qmon_totals
    ADD CONSTRAINT qmon_totals_pkey PRIMARY KEY (id);
CREATE INDEX qmon_closed_rows_actor ON public.qmon_closed_rows USING btree (actor_name, changed_at, id);
CREATE INDEX qmon_closed_rows_batch ON public.qmon_closed_rows USING btree (batch_id, changed_at, id) WHERE (batch_id IS NOT NULL);
CREATE INDEX qmon_closed_rows_error ON public.qmon_closed_rows USING btree (error_group, changed_at, id) WHERE (error_group IS NOT NULL);
CREATE INDEX qmon_closed_rows_job ON public.qmon_closed_rows USING btree (job_id);
CREATE INDEX qmon_closed_rows_parent ON public.qmon_closed_rows USING btree (parent_job_id, changed_at, id) WHERE (parent_job_id IS NOT NULL);
CREATE INDEX qmon_closed_rows_time ON public.qmon_closed_rows USING btree (hidden, status, changed_at, id);
CREATE UNIQUE INDEX qmon_migrations_name ON public.qmon_migrations USING btree (name);
CREATE INDEX qmon_notes_kind ON public.qmon_notes USING btree (kind);
CREATE INDEX qmon_open_rows_age ON public.qmon_open_rows USING btree (place, queue_name, broker_id, ready_at);
CREATE INDEX qmon_open_rows_batch ON public.qmon_open_rows USING btree (batch_id, changed_at, id) WHERE (batch_id IS NOT NULL);
CREATE INDEX qmon_open_rows_job ON public.qmon_open_rows USING btree (job_id);
CREATE INDEX qmon_open_rows_order ON public.qmon_open_rows USING btree (place, queue_name, published_at);
CREATE INDEX qmon_open_rows_parent ON public.qmon_open_rows USING btree (parent_job_id, changed_at, id) WHERE (parent_job_id IS NOT NULL);
CREATE INDEX qmon_open_rows_time ON public.qmon_open_rows USING btree (hidden, status, changed_at, id);
CREATE INDEX qmon_rollups_time ON public.qmon_rollups USING btree (span, starts_at);
