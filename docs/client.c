/* Run an export with TensorFlow's C API: client MODEL.pb TEXT [TEXT_B]
 *
 * On Linux it builds against the TensorFlow wheel:
 *
 *   TF=$(python -c 'import tensorflow; print(tensorflow.__path__[0])')
 *   cc docs/client.c -o client -I "$TF/include" -L "$TF" -Wl,-rpath,"$TF" \
 *      -l:libtensorflow_cc.so.2 -l:libtensorflow_framework.so.2
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

static void require(int condition, const char *message) {
  if (!condition) {
    fprintf(stderr, "%s\n", message);
    exit(1);
  }
}

static void check(TF_Status *status) { require(TF_GetCode(status) == TF_OK, TF_Message(status)); }

static TF_Output tensor_named(TF_Graph *graph, const char *name) {
  TF_Output output = {TF_GraphOperationByName(graph, name), 0};
  require(output.oper != NULL, "the model lacks a tensor: is it a model of pairs?");
  return output;
}

static void import_file(TF_Graph *graph, const char *path, TF_Status *status) {
  FILE *file = fopen(path, "rb");
  require(file != NULL && fseek(file, 0, SEEK_END) == 0, "cannot open the model");
  size_t size = (size_t)ftell(file);
  void *bytes = malloc(size);
  rewind(file);
  require(bytes != NULL && fread(bytes, 1, size, file) == size, "cannot read the model");
  fclose(file);

  TF_Buffer buffer = {bytes, size, NULL};
  TF_ImportGraphDefOptions *options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(graph, &buffer, options, status);
  TF_DeleteImportGraphDefOptions(options);
  free(bytes);
  check(status);
}

int main(int argc, char **argv) {
  require(argc == 3 || argc == 4, "usage: client MODEL.pb TEXT [TEXT_B]");
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  import_file(graph, argv[1], status);
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_Session *session = TF_NewSession(graph, options, status);
  check(status);

  const int sides = argc - 2;
  const int64_t batch = 1;
  TF_Output inputs[2];
  TF_Tensor *texts[2];
  for (int i = 0; i < sides; i++) {
    inputs[i] = tensor_named(graph, i ? "text_b" : "text");
    texts[i] = TF_AllocateTensor(TF_STRING, &batch, 1, sizeof(TF_TString));
    TF_TString *text = TF_TensorData(texts[i]);
    TF_TString_Init(text);
    TF_TString_AssignView(text, argv[2 + i], strlen(argv[2 + i]));
  }

  TF_Output outputs[2] = {tensor_named(graph, "labels"), tensor_named(graph, "prob")};
  TF_Tensor *results[2];
  TF_SessionRun(session, NULL, inputs, texts, sides, outputs, results, 2, NULL, 0, NULL, status);
  check(status);
  const TF_TString *labels = TF_TensorData(results[0]);
  const float *prob = TF_TensorData(results[1]);
  for (int64_t i = 0; i < TF_Dim(results[0], 0); i++) {
    const int length = (int)TF_TString_GetSize(&labels[i]);
    printf("%.*s\t%.7f\n", length, TF_TString_GetDataPointer(&labels[i]), prob[i]);
  }

  for (int i = 0; i < sides; i++) TF_DeleteTensor(texts[i]);
  for (int i = 0; i < 2; i++) TF_DeleteTensor(results[i]);
  TF_CloseSession(session, status);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
