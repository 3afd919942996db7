import yaml

from tests.support.shared import ROOT


def test_the_overlay_mounts_the_secret_that_claudie_names_after_its_variables():
    deployment = yaml.safe_load((ROOT / "manifests/overlays/claudie/deployment.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    variables = {each["name"]: each["value"] for each in pod["containers"][0]["env"]}
    (volume,) = (each for each in pod["volumes"] if each["name"] == "kubeconfig")
    assert volume["secret"]["secretName"] == "{PROJECT_NAME}-{CLUSTER_NAME}-kubeconfig".format(**variables)
