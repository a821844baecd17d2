"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=True),
        sa.Column("issuer", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit")),
    )
    op.create_index(op.f("ix_audit_at"), "audit", ["at"], unique=False)
    op.create_index(op.f("ix_audit_patient_id"), "audit", ["patient_id"], unique=False)
    op.create_table(
        "counters",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_counters")),
    )
    op.create_table(
        "exams",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("accession", sa.Text(), nullable=False),
        sa.Column("patient_name", sa.Text(), nullable=False),
        sa.Column("sex", sa.Text(), nullable=False),
        sa.Column("scanner", sa.Text(), nullable=False),
        sa.Column("birth_date", sa.Date(), nullable=True),
        sa.Column("study_date", sa.Date(), nullable=True),
        sa.Column("weight_kg", sa.Double(), nullable=True),
        sa.Column("height_cm", sa.Double(), nullable=True),
        sa.Column("identity", sa.JSON(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("hold_reason", sa.Text(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("regrade", sa.Boolean(), nullable=False),
        sa.Column("quiet_until", sa.Double(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.Column("grade_visible_at", sa.Double(), nullable=True),
        sa.CheckConstraint("origin IN ('live', 'pulled')", name=op.f("ck_exams_origin")),
        sa.CheckConstraint("state IN ('open', 'held', 'done')", name=op.f("ck_exams_state")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_exams")),
        sa.UniqueConstraint("study_uid", "patient_id", "issuer", name=op.f("uq_exams_study_uid_patient_id_issuer")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_exams_accession"), "exams", ["accession"], unique=False)
    op.create_index(op.f("ix_exams_changed_at"), "exams", ["changed_at"], unique=False)
    op.create_index(op.f("ix_exams_patient_id"), "exams", ["patient_id"], unique=False)
    op.create_index(op.f("ix_exams_received_at"), "exams", ["received_at"], unique=False)
    op.create_index(
        op.f("ix_exams_state_origin_quiet_until"), "exams", ["state", "origin", "quiet_until"], unique=False
    )
    op.create_table(
        "facts",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_facts")),
    )
    op.create_table(
        "hl7_messages",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("read_with", sa.Text(), nullable=False),
        sa.Column("refusal", sa.Text(), nullable=True),
        sa.Column("content", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_hl7_messages")),
        sa.UniqueConstraint("digest", name=op.f("uq_hl7_messages_digest")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_hl7_messages_read_with_id"), "hl7_messages", ["read_with", "id"], unique=False)
    op.create_table(
        "lab_changes",
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("patient_id", name=op.f("pk_lab_changes")),
    )
    op.create_index(op.f("ix_lab_changes_live"), "lab_changes", ["live"], unique=False)
    op.create_table(
        "lab_notices",
        sa.Column("read_with", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("read_with", "kind", "code", "detail", name=op.f("pk_lab_notices")),
    )
    op.create_table(
        "lab_scores",
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("as_of", sa.Date(), nullable=True),
        sa.Column("scored_at", sa.Double(), nullable=False),
        sa.Column("scores", sa.JSON(), nullable=False),
        sa.Column("forecast", sa.JSON(), nullable=True),
        sa.Column("sent", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("patient_id", "issuer", name=op.f("pk_lab_scores")),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("added_at", sa.Double(), nullable=False),
        sa.Column("added_by", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_models")),
    )
    op.create_table(
        "pull_requests",
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("requested_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("study_uid", name=op.f("pk_pull_requests")),
    )
    op.create_table(
        "scanner_baselines",
        sa.Column("scanner", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("scanner", name=op.f("pk_scanner_baselines")),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("signed_in_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_users")),
        sa.UniqueConstraint("name", name=op.f("uq_users_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "images",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("exam_id", sa.Integer(), nullable=False),
        sa.Column("sop_instance_uid", sa.Text(), nullable=False),
        sa.Column("sop_class_uid", sa.Text(), nullable=False),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("series_number", sa.BigInteger(), nullable=True),
        sa.Column("instance_number", sa.BigInteger(), nullable=True),
        sa.Column("frame_count", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("urgent", sa.Boolean(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.CheckConstraint("state IN ('received', 'analysed', 'conflict')", name=op.f("ck_images_state")),
        sa.ForeignKeyConstraint(["exam_id"], ["exams.id"], name=op.f("fk_images_exam_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_images")),
        sa.UniqueConstraint(
            "sop_instance_uid", "exam_id", "digest", name=op.f("uq_images_sop_instance_uid_exam_id_digest")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_images_exam_id"), "images", ["exam_id"], unique=False)
    op.create_index(op.f("ix_images_file"), "images", ["file"], unique=False)
    op.create_index(op.f("ix_images_state_urgent_exam_id"), "images", ["state", "urgent", "exam_id"], unique=False)
    op.create_table(
        "lab_observations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.Integer(), nullable=False),
        sa.Column("subject", sa.Integer(), nullable=False),
        sa.Column("analyte", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("order_number", sa.Text(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("collected_at", sa.Double(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("dated", sa.Boolean(), nullable=False),
        sa.Column("reported_at", sa.Double(), nullable=False),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("bound", sa.Text(), nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("upper_limit", sa.Double(), nullable=True),
        sa.CheckConstraint("status IN ('P', 'F', 'C', 'W')", name=op.f("ck_lab_observations_status")),
        sa.ForeignKeyConstraint(
            ["message_id"], ["hl7_messages.id"], name=op.f("fk_lab_observations_message_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_lab_observations")),
    )
    op.create_index(op.f("ix_lab_observations_message_id"), "lab_observations", ["message_id"], unique=False)
    op.create_table(
        "lab_subjects",
        sa.Column("message_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("chosen", sa.Boolean(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("birth", sa.Text(), nullable=False),
        sa.Column("sex", sa.Text(), nullable=False),
        sa.Column("merged_id", sa.Text(), nullable=True),
        sa.Column("merged_issuer", sa.Text(), nullable=True),
        sa.Column("from_registry", sa.Boolean(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("sent_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["message_id"], ["hl7_messages.id"], name=op.f("fk_lab_subjects_message_id"), ondelete="CASCADE"
        ),
    )
    op.create_index(
        op.f("ix_lab_subjects_merged_id"),
        "lab_subjects",
        ["merged_id"],
        unique=False,
        sqlite_where=sa.text("merged_id IS NOT NULL"),
    )
    op.create_index(op.f("ix_lab_subjects_message_id"), "lab_subjects", ["message_id"], unique=False)
    op.create_index(op.f("ix_lab_subjects_patient_id"), "lab_subjects", ["patient_id"], unique=False)
    op.create_table(
        "label_claims",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("exam_id", sa.Integer(), nullable=True),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("accession", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("grade", sa.Integer(), nullable=True),
        sa.Column("fat_percent", sa.Double(), nullable=True),
        sa.Column("doubt", sa.Text(), nullable=True),
        sa.Column("stated_independent", sa.Boolean(), nullable=True),
        sa.Column("written_at", sa.Double(), nullable=True),
        sa.Column("recorded_at", sa.Double(), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("excerpt", sa.Text(), nullable=True),
        sa.Column("text", sa.Text(), nullable=True),
        sa.CheckConstraint("source IN ('person', 'file', 'report')", name=op.f("ck_label_claims_source")),
        sa.CheckConstraint("grade BETWEEN 0 AND 3", name=op.f("ck_label_claims_grade")),
        sa.ForeignKeyConstraint(["exam_id"], ["exams.id"], name=op.f("fk_label_claims_exam_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_label_claims")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_label_claims_accession"), "label_claims", ["accession"], unique=False)
    op.create_index(op.f("ix_label_claims_digest"), "label_claims", ["digest"], unique=False)
    op.create_index(op.f("ix_label_claims_exam_id"), "label_claims", ["exam_id"], unique=False)
    op.create_index(
        op.f("ix_label_claims_exam_id_accession_study_uid_patient_id"),
        "label_claims",
        ["exam_id", "accession", "study_uid", "patient_id"],
        unique=False,
    )
    op.create_index(op.f("ix_label_claims_patient_id"), "label_claims", ["patient_id"], unique=False)
    op.create_table(
        "promotions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("model_id", sa.Text(), nullable=True),
        sa.Column("promoted_at", sa.Double(), nullable=False),
        sa.Column("promoted_by", sa.Text(), nullable=False),
        sa.Column("rolled_back_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_promotions_model_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_promotions")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_promotions_kind_rolled_back_at_id"), "promotions", ["kind", "rolled_back_at", "id"], unique=False
    )
    op.create_table(
        "results",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("exam_id", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("current", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("model", sa.JSON(), nullable=False),
        sa.Column("top_class", sa.Text(), nullable=True),
        sa.Column("prediction_set", sa.Text(), nullable=True),
        sa.Column("novelty", sa.Double(), nullable=True),
        sa.Column("signature", sa.JSON(), nullable=False),
        sa.Column("grading", sa.JSON(), nullable=False),
        sa.Column("images", sa.JSON(), nullable=False),
        sa.Column("lab_sentences", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.CheckConstraint("status IN ('assessed', 'not_assessed', 'failed')", name=op.f("ck_results_status")),
        sa.ForeignKeyConstraint(["exam_id"], ["exams.id"], name=op.f("fk_results_exam_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_results")),
        sa.UniqueConstraint("exam_id", "version", name=op.f("uq_results_exam_id_version")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_results_created_at"), "results", ["created_at"], unique=False)
    op.create_index(op.f("ix_results_current_status_reason"), "results", ["current", "status", "reason"], unique=False)
    op.create_index(op.f("ix_results_exam_id"), "results", ["exam_id"], unique=False)
    op.create_table(
        "sessions",
        sa.Column("token_hash", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Integer(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("used_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_sessions_user_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("token_hash", name=op.f("pk_sessions")),
    )
    op.create_index(op.f("ix_sessions_user_id"), "sessions", ["user_id"], unique=False)
    op.create_table(
        "analyses",
        sa.Column("image_id", sa.Integer(), nullable=False),
        sa.Column("feature_key", sa.Text(), nullable=False),
        sa.Column("set_aside", sa.Text(), nullable=True),
        sa.Column("frames", sa.JSON(), nullable=False),
        sa.Column("features", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name=op.f("fk_analyses_image_id"), ondelete="CASCADE"),
        sa.UniqueConstraint("image_id", "feature_key", name=op.f("uq_analyses_image_id_feature_key")),
    )
    op.create_index(op.f("ix_analyses_image_id"), "analyses", ["image_id"], unique=False)
    op.create_table(
        "exam_labels",
        sa.Column("exam_id", sa.Integer(), nullable=False),
        sa.Column("claim_id", sa.Integer(), nullable=False),
        sa.Column("scanner", sa.Text(), nullable=False),
        sa.Column("grade", sa.Integer(), nullable=True),
        sa.Column("fat_percent", sa.Double(), nullable=True),
        sa.Column("independent", sa.Boolean(), nullable=False),
        sa.Column("doubt", sa.Text(), nullable=True),
        sa.CheckConstraint("(grade IS NULL) <> (doubt IS NULL)", name=op.f("ck_exam_labels_label_or_doubt")),
        sa.ForeignKeyConstraint(
            ["claim_id"], ["label_claims.id"], name=op.f("fk_exam_labels_claim_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["exam_id"], ["exams.id"], name=op.f("fk_exam_labels_exam_id"), ondelete="CASCADE"),
        sa.UniqueConstraint("exam_id", name=op.f("uq_exam_labels_exam_id")),
    )
    op.create_index(op.f("ix_exam_labels_claim_id"), "exam_labels", ["claim_id"], unique=False)
    op.create_index(op.f("ix_exam_labels_exam_id"), "exam_labels", ["exam_id"], unique=False)
    op.create_index(
        op.f("ix_exam_labels_grade_scanner_independent_exam_id"),
        "exam_labels",
        ["grade", "scanner", "independent", "exam_id"],
        unique=False,
    )
    op.create_table(
        "lab_report_bases",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("basis", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"], ["results.id"], name=op.f("fk_lab_report_bases_result_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_lab_report_bases")),
    )
    op.create_table(
        "reports",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("result_id", sa.Integer(), nullable=True),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("sop_class_uid", sa.Text(), nullable=True),
        sa.Column("series_uid", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.CheckConstraint("kind IN ('coded', 'text', 'summary', 'hl7')", name=op.f("ck_reports_kind")),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=op.f("fk_reports_result_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_reports")),
        sa.UniqueConstraint("uid", name=op.f("uq_reports_uid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_reports_patient_id"), "reports", ["patient_id"], unique=False)
    op.create_index(op.f("ix_reports_result_id"), "reports", ["result_id"], unique=False)
    op.create_table(
        "training_checks",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("in_training", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"], ["results.id"], name=op.f("fk_training_checks_result_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_training_checks")),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("report_id", sa.Integer(), nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("next_attempt_at", sa.Double(), nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("delivered_at", sa.Double(), nullable=True),
        sa.CheckConstraint("state IN ('waiting', 'delivered')", name=op.f("ck_outbox_state")),
        sa.ForeignKeyConstraint(["report_id"], ["reports.id"], name=op.f("fk_outbox_report_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox")),
        sa.UniqueConstraint("report_id", "destination", name=op.f("uq_outbox_report_id_destination")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_outbox_report_id"), "outbox", ["report_id"], unique=False)
    op.create_index(
        op.f("ix_outbox_state_destination_next_attempt_at"),
        "outbox",
        ["state", "destination", "next_attempt_at"],
        unique=False,
    )
    op.create_table(
        "delivery_attempts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("outbox_id", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["outbox_id"], ["outbox.id"], name=op.f("fk_delivery_attempts_outbox_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_delivery_attempts")),
    )
    op.create_index(op.f("ix_delivery_attempts_outbox_id"), "delivery_attempts", ["outbox_id"], unique=False)
