"""The state that all widgets share: the open project, the selection and the notifications."""
