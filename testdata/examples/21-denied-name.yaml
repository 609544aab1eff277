# Denied twice over: the name has 54 characters, and kube-system is no place for a model.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: fraud-detection-gradient-boosting-weekly-retrain-eu-v2
  namespace: kube-system
spec:
  predictor:
    model:
      modelFormat: {name: xgboost}
      storageUri: s3://models/fraud
