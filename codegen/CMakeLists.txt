hotfuse_layer(codegen USES ir)
