include(AttnTool)

attn_tool(fa-compile fa-compile/fa-compile.cpp)
attn_tool(fa-opt fa-opt/fa-opt.cpp LINK MLIROptLib)
attn_tool(fa-lsp-server fa-lsp-server/fa-lsp-server.cpp
          LINK MLIRLspServerLib LLVMSupportLSP)
