# The base has no pools. An overlay replaces this file.
apiVersion: autoscaler-adapter/v1
kind: Config
