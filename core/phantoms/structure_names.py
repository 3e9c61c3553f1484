"""The structure names of the anatomical phantoms, in a module without imports."""

RIGHT_LUNG = "Right lung"
LEFT_LUNG = "Left lung"
HEART = "Heart"
ENDOCARDIUM = "LV endocardium"
EPICARDIUM = "LV epicardium"
LIVER = "Liver"
LESION = "Liver lesion"
