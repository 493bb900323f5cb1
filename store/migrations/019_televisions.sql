-- More devices count as televisions, so every stored string is named again, and each JA4's clients are counted anew.
ALTER TABLE ja4_evidence DELETE WHERE 1 SETTINGS mutations_sync = 1;
ALTER TABLE client_progress DELETE WHERE 1 SETTINGS mutations_sync = 1;
