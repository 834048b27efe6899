// A function with causal attention in the middle, in upstream dialects alone.
// docs/integration.md raises it, compiles it and runs it under mlir-runner.

// [heads, tokens, head size]
!tokens = tensor<2x48x64xf16>
!wide = tensor<2x48x64xf32>
!scores = tensor<2x48x48xf32>
!rows = tensor<2x48xf32>

#each = affine_map<(h, i, j) -> (h, i, j)>

func.func @layer(%x: !tokens) -> !tokens {
  %zero = arith.constant 0.0 : f32
  %scale = arith.constant 0.125 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %new_tokens = tensor.empty() : !tokens
  %new_wide = tensor.empty() : !wide
  %new_scores = tensor.empty() : !scores
  %new_rows = tensor.empty() : !rows

  %v = linalg.mul ins(%x, %x : !tokens, !tokens) outs(%new_tokens : !tokens) -> !tokens

  %no_scores = linalg.fill ins(%zero : f32) outs(%new_scores : !scores) -> !scores
  %products = linalg.batch_matmul indexing_maps = [
      affine_map<(h, i, j, d) -> (h, i, d)>,
      affine_map<(h, i, j, d) -> (h, j, d)>,
      affine_map<(h, i, j, d) -> (h, i, j)>]
      ins(%x, %x : !tokens, !tokens) outs(%no_scores : !scores) -> !scores
  %powers = linalg.generic {indexing_maps = [#each, #each],
                            iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%products : !scores) outs(%new_scores : !scores) {
  ^bb0(%product: f32, %unused: f32):
    %query = linalg.index 1 : index
    %key = linalg.index 2 : index
    %visible = arith.cmpi sle, %key, %query : index
    %scaled = arith.mulf %product, %scale : f32
    %score = arith.select %visible, %scaled, %hidden : f32
    %power = math.exp %score : f32
    linalg.yield %power : f32
  } -> !scores
  %no_sums = linalg.fill ins(%zero : f32) outs(%new_rows : !rows) -> !rows
  %sums = linalg.reduce { arith.addf } ins(%powers : !scores) outs(%no_sums : !rows) dimensions = [2]
  %divisors = linalg.broadcast ins(%sums : !rows) outs(%new_scores : !scores) dimensions = [2]
  %weights = linalg.div ins(%powers, %divisors : !scores, !scores) outs(%new_scores : !scores) -> !scores
  %nothing = linalg.fill ins(%zero : f32) outs(%new_wide : !wide) -> !wide
  %mixed = linalg.batch_matmul ins(%weights, %v : !scores, !tokens) outs(%nothing : !wide) -> !wide
  %rounded = linalg.copy ins(%mixed : !wide) outs(%new_tokens : !tokens) -> !tokens

  %result = linalg.add ins(%rounded, %x : !tokens, !tokens) outs(%new_tokens : !tokens) -> !tokens
  return %result : !tokens
}

// Prints column 5 of head 1, at every 16th token.
func.func @main() {
  %new = tensor.empty() : !tokens
  %x = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel", "parallel"]}
      outs(%new : !tokens) {
  ^bb0(%unused: f16):
    %head = linalg.index 0 : index
    %token = linalg.index 1 : index
    %column = linalg.index 2 : index
    %angle = affine.apply affine_map<(h, i, c) -> (h + 3 * i + 7 * c)>(%head, %token, %column)
    %whole = arith.index_cast %angle : index to i32
    %real = arith.sitofp %whole : i32 to f32
    %sine = math.sin %real : f32
    %half = arith.truncf %sine : f32 to f16
    linalg.yield %half : f16
  } -> !tokens
  %y = call @layer(%x) : (!tokens) -> !tokens

  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c15 = arith.constant 15 : index
  %c16 = arith.constant 16 : index
  %c48 = arith.constant 48 : index
  scf.for %token = %c15 to %c48 step %c16 {
    %half = tensor.extract %y[%c1, %token, %c5] : !tokens
    %real = arith.extf %half : f16 to f32
    func.call @printF32(%real) : (f32) -> ()
    func.call @printNewline() : () -> ()
  }
  return
}

func.func private @printF32(f32)
func.func private @printNewline()
