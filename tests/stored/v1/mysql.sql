CREATE TABLE `qmon_closed_rows` (
  `id` bigint(20) NOT NULL,
  `delivery_id` bigint(20) NOT NULL,
  `enqueued_at` bigint(20) DEFAULT NULL,
  `ready_at` bigint(20) DEFAULT NULL,
  `follows` bigint(20) DEFAULT NULL,
  `run_id` bigint(20) DEFAULT NULL,
  `process_id` bigint(20) DEFAULT NULL,
  `started_at` bigint(20) DEFAULT NULL,
  `finished_at` bigint(20) DEFAULT NULL,
  `duration_us` bigint(20) DEFAULT NULL,
  `cpu_us` bigint(20) DEFAULT NULL,
  `peak_rss_bytes` bigint(20) DEFAULT NULL,
  `peak_rss_growth_bytes` bigint(20) DEFAULT NULL,
  `silent_since` bigint(20) DEFAULT NULL,
  `broker_id` bigint(20) NOT NULL,
  `published_at` bigint(20) DEFAULT NULL,
  `missing_since` bigint(20) DEFAULT NULL,
  `time_limit_us` bigint(20) DEFAULT NULL,
  `attempt_id` bigint(20) NOT NULL,
  `retried_from_id` bigint(20) DEFAULT NULL,
  `changed_at` bigint(20) NOT NULL,
  `prior_runs` int(11) NOT NULL,
  `pid` int(11) DEFAULT NULL,
  `attempt` int(11) NOT NULL,
  `releases` int(11) NOT NULL,
  `place` smallint(6) NOT NULL,
  `clock_checked` tinyint(1) NOT NULL,
  `delayed` tinyint(1) NOT NULL,
  `vanished` tinyint(1) NOT NULL,
  `hidden` tinyint(1) NOT NULL,
  `enqueue_seen` tinyint(1) NOT NULL,
  `redelivered` tinyint(1) NOT NULL,
  `start_seen` tinyint(1) NOT NULL,
  `rejected` tinyint(1) NOT NULL,
  `has_details` tinyint(1) NOT NULL,
  `repeated` tinyint(1) NOT NULL,
  `superseded` tinyint(1) NOT NULL,
  `status` varchar(16) NOT NULL,
  `verdict` varchar(16) DEFAULT NULL,
  `job_id` varchar(200) NOT NULL,
  `actor_name` varchar(200) NOT NULL,
  `queue_name` varchar(200) NOT NULL,
  `parent_job_id` varchar(200) DEFAULT NULL,
  `broker_message_id` varchar(200) DEFAULT NULL,
  `host` varchar(200) DEFAULT NULL,
  `exception_class` varchar(200) DEFAULT NULL,
  `display_name` text DEFAULT NULL,
  `tags` text DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `qmon_closed_rows_job` (`job_id`),
  KEY `qmon_closed_rows_time` (`hidden`,`status`,`changed_at`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `qmon_closed_rows` VALUES
(6237060335156287389,6237060335156287389,1700006400000000,1700006400000000,NULL,6237060335156287390,1,1700006401000000,1700006402000000,1000000,500000,NULL,NULL,NULL,4611686018427387905,NULL,NULL,NULL,6237060335156287389,NULL,1700006402000000,0,100,1,0,0,1,0,0,0,1,0,1,0,1,0,0,'failed','failed','retried','work','default','parent',NULL,'host','ValueError','Nightly sync','one\ntwo'),
(6237060335156287391,6237060335156287391,1700006402000000,1700006402000000,6237060335156287390,6237060335156287399,1,1700006403000000,1700006404000000,1000000,500000,NULL,NULL,NULL,4611686018427387905,NULL,NULL,NULL,6237060335156287391,6237060335156287389,1700006404000000,1,100,2,0,0,1,0,0,0,1,0,1,0,0,0,0,'completed','completed','retried','work','default',NULL,NULL,'host',NULL,NULL,NULL),
(6237060335156287392,6237060335156287392,1700006400000000,1700006400000000,NULL,6237060335156287393,1,1700006401000000,1700006402000000,NULL,NULL,NULL,NULL,NULL,4611686018427387905,NULL,NULL,NULL,6237060335156287392,NULL,1700006402000000,0,100,1,0,0,1,0,0,0,1,0,0,0,0,0,0,'released','released','released','work','default',NULL,NULL,'host',NULL,NULL,NULL),
(6237060335156287398,6237060335156287398,1700006400000000,1700006400000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,4611686018427387905,1700006400000000,1700006409000000,NULL,6237060335156287398,NULL,1700006409000000,0,NULL,1,0,0,1,0,1,0,1,0,0,0,0,0,0,'cancelled',NULL,'purged','work','default',NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE `qmon_details` (
  `id` bigint(20) NOT NULL,
  `arguments` mediumtext DEFAULT NULL,
  `arguments_whole` tinyint(1) NOT NULL,
  `exception_message` mediumtext DEFAULT NULL,
  `traceback` mediumtext DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `qmon_details` VALUES
(6237060335156287389,'{\"args\":[\"Zoë 😀\"],\"kwargs\":{\"password\":\"***\"}}',0,'it\'s broken','Traceback\nValueError: it\'s broken\n');
CREATE TABLE `qmon_locks` (
  `id` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `qmon_locks` VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10), (11), (12), (13), (14), (15), (16), (17), (18), (19), (20), (21), (22), (23), (24), (25), (26), (27), (28), (29), (30), (31), (32), (33), (34), (35), (36), (37), (38), (39), (40), (41), (42), (43), (44), (45), (46), (47), (48), (49), (50), (51), (52), (53), (54), (55), (56), (57), (58), (59), (60), (61), (62), (63), (64), (65), (66), (67), (68), (69), (70), (71), (72), (73), (74), (75), (76), (77), (78), (79), (80), (81), (82), (83), (84), (85), (86), (87), (88), (89), (90), (91), (92), (93), (94), (95), (96), (97), (98), (99), (100), (101), (102), (103), (104), (105), (106), (107), (108), (109), (110), (111), (112), (113), (114), (115), (116), (117), (118), (119), (120), (121), (122), (123), (124), (125), (126), (127), (128), (129), (130), (131), (132), (133), (134), (135), (136), (137), (138), (139), (140), (141), (142), (143), (144), (145), (146), (147), (148), (149), (150), (151), (152), (153), (154), (155), (156), (157), (158), (159), (160), (161), (162), (163), (164), (165), (166), (167), (168), (169), (170), (171), (172), (173), (174), (175), (176), (177), (178), (179), (180), (181), (182), (183), (184), (185), (186), (187), (188), (189), (190), (191), (192), (193), (194), (195), (196), (197), (198), (199), (200), (201), (202), (203), (204), (205), (206), (207), (208), (209), (210), (211), (212), (213), (214), (215), (216), (217), (218), (219), (220), (221), (222), (223), (224), (225), (226), (227), (228), (229), (230), (231), (232), (233), (234), (235), (236), (237), (238), (239), (240), (241), (242), (243), (244), (245), (246), (247), (248), (249), (250), (251), (252), (253), (254), (255);
CREATE TABLE `qmon_migrations` (
  `id` int(11) NOT NULL AUTO_INCREMENT,
  `name` varchar(255) NOT NULL,
  `applied` datetime NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `qmon_migrations_name` (`name`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `qmon_migrations` VALUES
(1,'0001_initial','2027-01-02 12:36:01');
CREATE TABLE `qmon_notes` (
  `id` bigint(20) NOT NULL,
  `kind` varchar(32) NOT NULL,
  `name` varchar(200) NOT NULL,
  `body` mediumtext NOT NULL,
  PRIMARY KEY (`id`),
  KEY `qmon_notes_kind` (`kind`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `qmon_notes` VALUES
(614798884136547264,'pools','','[[1700006400000000,\"standard\",\"threshold\",300.0]]'),
(5105584889730019675,'names','','[[\"default\",\"work\"]]');
CREATE TABLE `qmon_open_rows` (
  `id` bigint(20) NOT NULL,
  `delivery_id` bigint(20) NOT NULL,
  `enqueued_at` bigint(20) DEFAULT NULL,
  `ready_at` bigint(20) DEFAULT NULL,
  `follows` bigint(20) DEFAULT NULL,
  `run_id` bigint(20) DEFAULT NULL,
  `process_id` bigint(20) DEFAULT NULL,
  `started_at` bigint(20) DEFAULT NULL,
  `finished_at` bigint(20) DEFAULT NULL,
  `duration_us` bigint(20) DEFAULT NULL,
  `cpu_us` bigint(20) DEFAULT NULL,
  `peak_rss_bytes` bigint(20) DEFAULT NULL,
  `peak_rss_growth_bytes` bigint(20) DEFAULT NULL,
  `silent_since` bigint(20) DEFAULT NULL,
  `broker_id` bigint(20) NOT NULL,
  `published_at` bigint(20) DEFAULT NULL,
  `missing_since` bigint(20) DEFAULT NULL,
  `time_limit_us` bigint(20) DEFAULT NULL,
  `attempt_id` bigint(20) NOT NULL,
  `retried_from_id` bigint(20) DEFAULT NULL,
  `changed_at` bigint(20) NOT NULL,
  `prior_runs` int(11) NOT NULL,
  `pid` int(11) DEFAULT NULL,
  `attempt` int(11) NOT NULL,
  `releases` int(11) NOT NULL,
  `place` smallint(6) NOT NULL,
  `clock_checked` tinyint(1) NOT NULL,
  `delayed` tinyint(1) NOT NULL,
  `vanished` tinyint(1) NOT NULL,
  `hidden` tinyint(1) NOT NULL,
  `enqueue_seen` tinyint(1) NOT NULL,
  `redelivered` tinyint(1) NOT NULL,
  `start_seen` tinyint(1) NOT NULL,
  `rejected` tinyint(1) NOT NULL,
  `has_details` tinyint(1) NOT NULL,
  `repeated` tinyint(1) NOT NULL,
  `superseded` tinyint(1) NOT NULL,
  `status` varchar(16) NOT NULL,
  `verdict` varchar(16) DEFAULT NULL,
  `job_id` varchar(200) NOT NULL,
  `actor_name` varchar(200) NOT NULL,
  `queue_name` varchar(200) NOT NULL,
  `parent_job_id` varchar(200) DEFAULT NULL,
  `broker_message_id` varchar(200) DEFAULT NULL,
  `host` varchar(200) DEFAULT NULL,
  `exception_class` varchar(200) DEFAULT NULL,
  `display_name` text DEFAULT NULL,
  `tags` text DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `qmon_open_rows_job` (`job_id`),
  KEY `qmon_open_rows_time` (`hidden`,`status`,`changed_at`,`id`),
  KEY `qmon_open_rows_age` (`place`,`queue_name`,`broker_id`,`ready_at`),
  KEY `qmon_open_rows_order` (`place`,`queue_name`,`published_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `qmon_open_rows` VALUES
(6237060335156287394,6237060335156287394,1700006402000000,1700006402000000,6237060335156287393,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,4611686018427387905,1700006402000000,NULL,NULL,6237060335156287392,NULL,1700006402000000,1,NULL,2,1,1,1,0,0,0,1,0,0,0,0,0,0,'queued',NULL,'released','work','default',NULL,NULL,NULL,NULL,NULL,NULL),
(6237060335156287395,6237060335156287395,1700006400000000,1700006400000000,NULL,6237060335156287396,1,1700006401000000,NULL,NULL,NULL,NULL,NULL,1700006402000000,4611686018427387905,NULL,NULL,NULL,6237060335156287395,NULL,1700006401000000,0,100,1,0,0,1,0,0,0,1,0,1,0,0,0,0,'timeout',NULL,'silent','work','default',NULL,NULL,'host',NULL,NULL,NULL),
(6237060335156287397,6237060335156287397,1700006400000000,1700006405000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,4611686018427387905,1700006406000000,NULL,NULL,6237060335156287397,NULL,1700006400000000,0,NULL,1,0,1,1,0,0,0,1,0,0,0,0,0,0,'queued',NULL,'promoted','work','default',NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE `qmon_rollups` (
  `id` bigint(20) NOT NULL,
  `span` bigint(20) NOT NULL,
  `starts_at` bigint(20) NOT NULL,
  `queue_name` varchar(200) NOT NULL,
  `actor_name` varchar(200) NOT NULL,
  `host` varchar(200) NOT NULL,
  `body` mediumtext NOT NULL,
  PRIMARY KEY (`id`),
  KEY `qmon_rollups_time` (`span`,`starts_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `qmon_rollups` VALUES
(3361124132090264945,3600000000,1700006400000000,'','','host','[{\"failed\":1,\"completed\":1,\"released\":1},{\"179\":3},{\"179\":2},2000000,1000000]'),
(3523434294752992113,3600000000,1700006400000000,'default','work','','[{\"failed\":1,\"completed\":1,\"released\":1},{\"179\":3},{\"179\":2},2000000,1000000]'),
(4098648509713432463,60000000,1700006400000000,'','','host','[{\"failed\":1,\"completed\":1,\"released\":1},{\"179\":3},{\"179\":2},2000000,1000000]'),
(6283424395629243973,86400000000,1700006400000000,'default','work','','[{\"failed\":1,\"completed\":1,\"released\":1},{\"179\":3},{\"179\":2},2000000,1000000]'),
(6535670893384778883,60000000,1700006400000000,'default','work','','[{\"failed\":1,\"completed\":1,\"released\":1},{\"179\":3},{\"179\":2},2000000,1000000]'),
(7360433998536264037,86400000000,1700006400000000,'','','host','[{\"failed\":1,\"completed\":1,\"released\":1},{\"179\":3},{\"179\":2},2000000,1000000]');
CREATE TABLE `qmon_totals` (
  `id` bigint(20) NOT NULL,
  `value` bigint(20) NOT NULL,
  `peak` bigint(20) NOT NULL,
  `metric` varchar(32) NOT NULL,
  `queue_name` varchar(200) NOT NULL,
  `actor_name` varchar(200) NOT NULL,
  `label` varchar(32) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `qmon_totals` VALUES
(2236501477320125451,1,1,'attempts','default','work','completed'),
(2343335820569527783,3,3,'starts','default','',''),
(2776060708274116222,1,1,'inferred_timeouts','default','work',''),
(3432796416953267417,1,1,'attempts','default','work','failed'),
(4299026541539098277,2,2,'duration','default','work','1'),
(4636907273056959781,1,1,'releases','default','work',''),
(5648160216320004768,2000000,2000000,'duration','default','work','sum'),
(5867699400625808942,2,2,'queued','default','','1:4611686018427387905'),
(6242914700230755496,3,3,'wait','default','','1'),
(8042284223035066672,7,7,'rows','','',''),
(9127374653157120430,3000000,3000000,'wait','default','','sum');
