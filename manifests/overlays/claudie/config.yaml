# The pools come from Claudie's manager, and the sharing system is detected.
apiVersion: autoscaler-adapter/v1
kind: Config
