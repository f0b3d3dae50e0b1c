// Placeholder: delete when this folder has a source file.
